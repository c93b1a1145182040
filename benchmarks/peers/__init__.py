"""The libraries that speed is compared with. `make peers` installs them."""
