"""The page of `rfcapture check --live` and `record --live`."""
