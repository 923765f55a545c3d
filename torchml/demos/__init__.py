"""The parts of `torchml demo`. Each module's `demo(folder)` runs a command on made-up data, and gives its finding."""
