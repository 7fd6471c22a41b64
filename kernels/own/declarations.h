// The top-level definitions of preprocessed C, C++ or CUDA, as far as finding a matmul needs them.
#pragma once

#include <map>
#include <set>
#include <string>
#include <vector>

namespace mnisttrain::own {

enum class Kind { kMatrix, kInteger, kScalar, kStream, kProduct, kDoubles, kRows, kStruct, kOther };

struct Parameter {
  Kind kind;
  std::string name;  // in lower case
  bool is_const;
};

struct Function {
  std::string name;  // with its namespaces
  std::vector<Parameter> parameters;
  bool is_global = false;  // a CUDA kernel, which needs a launch
  bool is_device = false, is_template = false, returns_void = true;

  std::vector<int> places_of(Kind kind) const;
};

struct Declarations {
  std::vector<Function> functions;
  std::set<std::string> files;  // all that the preprocessor read

  // The words in each function and class, by its plain name. Those of global variables are under
  // "". A word that is called also stands there with "(" after it.
  std::map<std::string, std::set<std::string>> words;

  // The words of a function, and of all that it mentions, and so on.
  std::set<std::string> reached_from(const std::string& name) const;
};

// Reads only the user's own files, which are those with "users-" in their paths.
Declarations read_declarations(const std::string& preprocessed);

// Without namespaces and template arguments.
std::string plain_name(const std::string& name);

}  // namespace mnisttrain::own
