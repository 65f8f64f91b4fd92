"""Can a model report states that it computed itself?"""
