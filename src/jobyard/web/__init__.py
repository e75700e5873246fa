"""The dashboard, the report and the metrics. They present what the client gives, and decide nothing."""
