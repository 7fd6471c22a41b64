// What a function's parameters mean. Their types do not say which size is which, or how the
// matrices lie in memory, so a function has several possible readings.
#pragma once

#include <array>
#include <string>
#include <vector>

#include "kernels/own/declarations.h"

namespace mnisttrain::own {

// What a parameter can be: C[m, n] = alpha · A[m, k] · B[k, n] + beta · C. A whole number is a role
// too, and is passed as it is.
inline constexpr std::array kRoles{"A",      "B",       "C",     "m",   "n",      "k",
                                   "size",   "lda",     "ldb",   "ldc", "transa", "transb",
                                   "stream", "product", "alpha", "beta"};

struct Reading {
  std::vector<std::string> roles;  // one a parameter
  bool column_major = false;
  bool x_rows = false;  // the x of a kernel's grid runs along the rows of C, not its columns

  bool has(const std::string& role) const;

  // As --signature takes it: "A,B,C,m,k,n", perhaps followed by "column-major" and "x-rows".
  std::string text() const;
  static Reading parse(const std::string& text);
};

// Those that fit the names best come first. Empty unless the function has a matmul's form.
std::vector<Reading> readings_of(const Function& function);

// Fortran's sgemm takes everything by its address.
bool is_fortran(const Function& function);

Kind kind_of(const std::string& role);

// Refuses a reading that a function with these parameters cannot have.
void require_match(const Reading& reading, const Function& function);

}  // namespace mnisttrain::own
