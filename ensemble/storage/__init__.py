"""What is kept on disk: files, bundles of arrays, run folders, results and models. It knows no ids and no Ray."""
