"""Can a model report a state that the experimenter planted in it?"""
