"""Pieces that the tests build their variants from."""

import time


def slowly(function):
    def variant(*args, **kwargs):
        time.sleep(0.005)
        return function(*args, **kwargs)

    return variant


def double(x):
    return x * 2
