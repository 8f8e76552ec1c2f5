cmake_minimum_required(VERSION 3.16)
project(wire C)

enable_testing()
add_executable(test_wire test_wire.c wire.c)
add_test(NAME count COMMAND test_wire)
