"""Results on their way in or out: bundles, importers and exporters."""
