"""Backup, restore and relocation of the register."""
