"""The daemon on each host: it runs the devices and keeps their data until it is fetched."""
