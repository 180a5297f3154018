"""Combiners: functions from several systems' predictions, of any family, to one system's."""
