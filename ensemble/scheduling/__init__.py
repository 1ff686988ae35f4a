"""Getting members trained: jobs, the scheduler, and the process or Ray that they run on."""
