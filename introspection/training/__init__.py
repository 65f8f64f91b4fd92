"""Trains a LoRA adapter to give each trial's truth, with the trial's own edits live in the training pass."""

from introspection.training.recipe import Loss, Recipe
from introspection.training.trainer import Training, train_adapter

__all__ = ["Loss", "Recipe", "Training", "train_adapter"]
