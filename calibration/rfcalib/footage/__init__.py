"""Videos and folders of pictures, for calibrating cameras and for finding poses alike."""
