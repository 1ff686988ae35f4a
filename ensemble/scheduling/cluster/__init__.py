"""The one part of the project that knows Ray.

Ray reads its settings from the environment, once, and changes the signal handlers, process group and output of any
process that connects to it. So a user's process never imports it for us. We connect from a child process, the driver.

- `driver` starts that process and passes the scheduler's calls to it.
- `connection` starts a local Ray safely, or joins a cluster.
- `backends` runs tasks in actors: from the driver, or from a program that has connected to Ray by itself.
"""
