#pragma once

#include <string>
#include <vector>

namespace mnisttrain {

// A library loaded on first use, so that the program starts without it. It is never unloaded:
// its threads and exit handlers may outlive us. Failures are Status::kUnavailable.
class SharedLibrary {
 public:
  // Loads the first of `files` that opens; `remedy` ends the message if none does.
  SharedLibrary(const std::vector<std::string>& files, const std::string& remedy);

  // Null if the library lacks it.
  template <class Function>
  Function* find(const char* name) const {
    return reinterpret_cast<Function*>(address(name));
  }

  template <class Function>
  Function* get(const char* name) const {
    if (address(name) == nullptr) missing(name);
    return find<Function>(name);
  }

  const std::string& file() const { return file_; }

 private:
  void* address(const char* name) const;
  [[noreturn]] void missing(const char* name) const;

  void* handle_ = nullptr;
  std::string file_;
};

// The C++ name that a symbol stands for, or else the symbol.
std::string demangled(const std::string& symbol);

}  // namespace mnisttrain
