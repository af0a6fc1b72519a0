"""From the samples of takes to a dataset, reusing what the previous one holds."""
