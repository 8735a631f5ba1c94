"""The judges of what a walk meets: is it rounding, is it the precision's noise, is a kernel off?"""
