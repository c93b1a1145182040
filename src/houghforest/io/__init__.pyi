from .readers import read_dataset as read_dataset
