# Configures only if the machine has a compiler that can build the library.
cmake_minimum_required(VERSION 3.18)
project(probe LANGUAGES CXX)
include(../usable_compiler.cmake)
