"""Runs over folders of photographs, which can stop and go on."""
