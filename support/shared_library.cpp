#include "support/shared_library.h"

#include <cxxabi.h>
#include <dlfcn.h>

#include <memory>

#include "support/error.h"

namespace mnisttrain {

SharedLibrary::SharedLibrary(const std::vector<std::string>& files, const std::string& remedy) {
  std::string first_cause;
  for (const std::string& file : files) {
    file_ = file;
    handle_ = ::dlopen(file.c_str(), RTLD_NOW | RTLD_LOCAL);
    if (handle_ != nullptr) return;
    if (first_cause.empty()) first_cause = ::dlerror();
  }
  fail(Status::kUnavailable, "{}; {}", first_cause, remedy);
}

void* SharedLibrary::address(const char* name) const { return ::dlsym(handle_, name); }

void SharedLibrary::missing(const char* name) const {
  fail(Status::kUnavailable, "{} has no function {}", file_, name);
}

std::string demangled(const std::string& symbol) {
  const std::shared_ptr<char> name(abi::__cxa_demangle(symbol.c_str(), nullptr, nullptr, nullptr),
                                   std::free);
  return name && symbol.starts_with("_Z") ? name.get() : symbol;
}

}  // namespace mnisttrain
