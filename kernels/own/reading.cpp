#include "kernels/own/reading.h"

#include <algorithm>

#include "support/text.h"

namespace mnisttrain::own {
namespace {

// The ways to read the integers of a function, in their order.
std::vector<std::vector<std::string>> integer_roles(const Function& f) {
  const std::vector<int> places = f.places_of(Kind::kInteger);
  if (places.size() == 1) return {{"size"}};
  if (places.size() == 4) return {split("m,k,k,n"), split("k,m,n,k")};
  std::vector<std::string> fixed(places.size());
  if (places.size() == 8) fixed[0] = fixed[1] = "0";  // whether to transpose
  if (places.size() == 6 || places.size() == 8) {
    // Leading dimensions have such names, or each follows its matrix, or they come last.
    const auto named = [&](int place) {
      const std::string& name = f.parameters[place].name;
      return name.starts_with("ld") || name.find("stride") != std::string::npos;
    };
    const auto follows = [&](int place) {
      return place > 0 && f.parameters[place - 1].kind == Kind::kMatrix;
    };
    for (std::size_t i = 0; i < places.size(); ++i) {
      if (std::ranges::count_if(places, named) == 3     ? named(places[i])
          : std::ranges::count_if(places, follows) == 3 ? follows(places[i])
                                                        : i + 3 >= places.size())
        fixed[i] = "ld";
    }
  }
  std::vector<std::vector<std::string>> all;
  if (std::ranges::count(fixed, "") != 3) return all;
  // Or the rows and columns of each matrix, which are less likely where a name says otherwise.
  if (places.size() == 6) all = {split("m,k,k,n,m,n"), split("k,m,n,k,n,m"), split("m,n,m,k,k,n")};
  for (const std::string_view order : {"mnk", "mkn", "nmk", "nkm", "kmn", "knm"}) {
    auto size = order.begin();
    for (std::string& role : all.emplace_back(fixed))
      role = role.empty() ? std::string(1, *size++) : role;
  }
  return all;
}

int fit_to_names(const Reading& reading, const Function& f) {
  // LeetGPU calls the inner size N.
  const bool judge = f.name == "solve" || f.name == "matrix_multiplication_kernel";
  int fit = reading.has("lda") && !reading.has("alpha") && reading.column_major ? 1 : 0;
  for (std::size_t i = 0; i < reading.roles.size(); ++i) {
    const std::string& name = f.parameters[i].name;
    const std::string meant = judge && name == "n" ? "k" : judge && name == "k" ? "n" : name;
    fit += meant == lowercase(reading.roles[i]) ? 1 : 0;
  }
  return fit;
}

}  // namespace

bool Reading::has(const std::string& role) const { return std::ranges::count(roles, role) > 0; }

std::string Reading::text() const {
  return join(roles, ",") + (column_major ? ",column-major" : "") + (x_rows ? ",x-rows" : "");
}

Reading Reading::parse(const std::string& text) {
  Reading reading{split(text)};
  reading.column_major = std::erase(reading.roles, "column-major") > 0;
  reading.x_rows = std::erase(reading.roles, "x-rows") > 0;
  for (std::string& role : reading.roles) {
    const auto known = std::ranges::find(kRoles, lowercase(role), lowercase);
    if (known == kRoles.end() && !parse_number<int>(role)) {
      refuse(
          "--signature does not know '{}'\nList each parameter as a whole number or one of {}; "
          "then perhaps column-major and x-rows",
          printable(role), join({kRoles.begin(), kRoles.end()}));
    }
    if (known != kRoles.end()) role = *known;
  }
  return reading;
}

bool is_fortran(const Function& f) {
  return (f.parameters.size() == 13 || f.parameters.size() == 15) &&
         f.places_of(Kind::kOther).size() == 8 && f.places_of(Kind::kMatrix).size() == 5;
}

std::vector<Reading> readings_of(const Function& f) {
  const std::string blas = "transa,transb,m,n,k,alpha,A,lda,B,ldb,beta,C,ldc";
  if (is_fortran(f))
    return {Reading::parse(blas + (f.parameters.size() == 15 ? ",1,1" : "") + ",column-major")};
  const std::vector<int> matrices = f.places_of(Kind::kMatrix),
                         scalars = f.places_of(Kind::kScalar),
                         integers = f.places_of(Kind::kInteger);
  if (f.parameters.size() == 14 && matrices == std::vector{7, 9, 12})
    return {Reading::parse("101," + blas)};  // CBLAS, by rows

  Reading base{std::vector<std::string>(f.parameters.size())};
  for (const int place : f.places_of(Kind::kStream)) base.roles[place] = "stream";
  for (const int place : f.places_of(Kind::kProduct)) base.roles[place] = "product";
  const std::size_t open = std::ranges::count(base.roles, "");
  if (base.has("product"))
    return open == 0 && !f.is_global ? std::vector{base} : std::vector<Reading>();
  if (matrices.size() != 3 || scalars.size() > 2 || open != 3 + scalars.size() + integers.size())
    return {};
  for (const int place : scalars)
    base.roles[place] = f.parameters[place].name == "beta" || base.has("alpha") ? "beta" : "alpha";

  std::vector<Reading> all;
  for (const std::string_view order : {"ABC", "CAB"}) {
    if (f.parameters[matrices[order.find('C')]].is_const) continue;
    for (const std::vector<std::string>& sizes : integer_roles(f)) {
      Reading reading = base;
      for (int i = 0; i < 3; ++i) reading.roles[matrices[i]] = order[i];
      for (std::size_t i = 0, leads = 0; i < sizes.size(); ++i)
        reading.roles[integers[i]] =
            sizes[i] == "ld" ? "ld" + lowercase(order.substr(leads++, 1)) : sizes[i];
      for (int way = 0; way < (f.is_global ? 4 : 2); ++way)
        all.push_back({reading.roles, way % 2 == 1, way / 2 == 1});
    }
  }
  std::ranges::stable_sort(all, std::greater(),
                           [&](const Reading& r) { return fit_to_names(r, f); });
  return all;
}

Kind kind_of(const std::string& role) {
  if (role == "A" || role == "B" || role == "C") return Kind::kMatrix;
  if (role == "alpha" || role == "beta") return Kind::kScalar;
  return role == "stream" ? Kind::kStream : role == "product" ? Kind::kProduct : Kind::kInteger;
}

void require_match(const Reading& reading, const Function& f) {
  bool fits =
      reading.roles.size() == f.parameters.size() &&
      (reading.has("product") || (reading.has("A") && reading.has("B") && reading.has("C")));
  for (std::size_t i = 0; fits && i < reading.roles.size() && !is_fortran(f); ++i)
    fits = kind_of(reading.roles[i]) == f.parameters[i].kind;
  if (!fits)
    refuse("--signature {} does not fit the {} parameters of {}, or their types", reading.text(),
           f.parameters.size(), f.name);
}

}  // namespace mnisttrain::own
