"""Quotas and Lustre's targets. Many nodes could tell of them, so each is read on only one."""
