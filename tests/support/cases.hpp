// What every test file includes: doctest, the support code, and cases that run on several devices.
#pragma once

#include <doctest/doctest.h>

#include "gpuann.h"
#include "tests/support/agreement.hpp"
#include "tests/support/contents.hpp"
#include "tests/support/data.hpp"
#include "tests/support/describe.hpp"
#include "tests/support/handles.hpp"
#include "tests/support/trial.hpp"
#include "tests/support/verdict.hpp"

// Options name only the fields that they set: the rest are zero, which means the default.
#pragma GCC diagnostic ignored "-Wmissing-field-initializers"

// Each takes a body in which `device` names a device for a Context. A name must have no comma,
// which doctest's filters would split it at.

// Makes the cases "cpu: name" and "cuda: name".
#define DEVICE_CASE(name) GPUANN_DEVICE_CASE(DOCTEST_ANONYMOUS(device_case_), name)

// Makes "reference: name" too, for cases that know the right answer without the reference.
#define EVERY_DEVICE_CASE(name) GPUANN_EVERY_DEVICE_CASE(DOCTEST_ANONYMOUS(device_case_), name)

#define GPUANN_DEVICE_CASE(body, name)         \
  static void body(const std::string& device); \
  TEST_CASE("cpu: " name) { body("cpu"); }     \
  TEST_CASE("cuda: " name) { body("cuda:0"); } \
  static void body(const std::string& device)

#define GPUANN_EVERY_DEVICE_CASE(body, name)               \
  static void body(const std::string& device);             \
  TEST_CASE("reference: " name) { body("cpu:reference"); } \
  GPUANN_DEVICE_CASE(body, name)

// CHECK(REFUSED(index.add(rows), "row 17")): the expression fails as an invalid argument, with a
// message that holds each of the words. FAILS takes the status too.
#define FAILS(status, expression, ...) \
  ::gpuann::test::fails([&] { static_cast<void>(expression); }, status, {__VA_ARGS__})
#define REFUSED(expression, ...) FAILS(GPUANN_INVALID_ARGUMENT, expression, __VA_ARGS__)

// Adds strings and numbers to the report of any check that fails in this scope.
// They are joined outside INFO's lambda, in which Clang 14 cannot name a structured binding.
#define NOTE(...) GPUANN_NOTE(DOCTEST_ANONYMOUS(note_), __VA_ARGS__)
#define GPUANN_NOTE(note, ...)                                \
  const std::string note = ::gpuann::test::text(__VA_ARGS__); \
  INFO(note)

template <>
struct doctest::StringMaker<gpuann::test::Verdict> {
  static String convert(const gpuann::test::Verdict& verdict) { return verdict.reason.c_str(); }
};

template <>
struct doctest::StringMaker<std::string> {
  static String convert(const std::string& string) { return string.c_str(); }
};

template <class Number>
struct doctest::StringMaker<std::vector<Number>> {
  static String convert(const std::vector<Number>& numbers) {
    return gpuann::test::listed(numbers).c_str();
  }
};
