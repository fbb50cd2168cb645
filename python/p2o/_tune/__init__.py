"""Chooses precision by measuring converted files on inputs."""
