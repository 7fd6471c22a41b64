#include "kernels/own/call.h"

#include <algorithm>
#include <cstring>
#include <map>

#include "kernels/kernel_error.h"
#include "kernels/own/own.h"
#include "support/arithmetic.h"
#include "support/text.h"

namespace mnisttrain::own {
namespace {

constexpr long long kPerThreadStream = 2;  // cudaStreamPerThread

long long address_of(const void* data) { return reinterpret_cast<long long>(data); }

// What is wrong with a launch that CUDA has refused, as far as its numbers tell.
std::string launch_fault(const mnisttrain_launch& launch) {
  const auto& [grid, block, shared_bytes] = launch;
  const double threads = 1.0 * block[0] * block[1] * block[2];
  if (threads > 1024)
    return fmt::format("its block of {}×{} has {} threads, and CUDA allows 1,024", block[0],
                       block[1] * block[2], format_count(static_cast<long long>(threads)));
  if (threads == 0) return "";  // it has made no launch
  if (grid[0] == 0 || grid[1] == 0 || grid[2] == 0)
    return fmt::format("its grid of {}×{} blocks is empty", grid[0], grid[1]);
  if (std::max(grid[1], grid[2]) > 65535) return "its grid has over 65,535 blocks along y or z";
  return "";
}

// Prepares the arguments of one function for one product after another.
class Caller {
 public:
  Caller(Function function, CallPlan plan, Site site)
      : function_(std::move(function)), plan_(std::move(plan)), site_(std::move(site)) {
    for (const std::string& role : plan_.reading.roles)
      roles_.emplace_back(std::ranges::find(kRoles, role) - kRoles.begin(),
                          parse_number<int>(role).value_or(0));
  }

  void before(const Product& p) {
    set_arguments(p);
    enter(mnisttrain_before);
  }

  void call(const Product& p) {
    set_arguments(p);
    site_.run([&] {
      enter(mnisttrain_run);
      if (site_.setup.team == nullptr) check_launch();
    });
  }

  void after(const Product& p) {
    enter(mnisttrain_after);
    const int form = function_.result.type.form;
    if (returns_c_ && form <= mnisttrain_rows) take_returned_pointer(p.c, form == mnisttrain_rows);
  }

 private:
  void enter(mnisttrain_stage stage) {
    call_.stage = stage;
    function_.entry(&call_);
  }

  void check_launch() const {
    if (const std::string fault = launch_fault(call_.launch); !fault.empty())
      throw KernelError({Fault::kLaunchRefused}, fault);
    if constexpr (kHasCuda) check_status(call_.cuda_status);
  }

  // To a column-major kernel each matrix is its transpose, so it is asked for Cᵀ = Bᵀ · Aᵀ.
  void set_arguments(const Product& p) {
    const bool mirror = plan_.reading.column_major;
    const std::array<Operand, 3> matrices{mirror ? p.b : p.a, mirror ? p.a : p.b, p.c};
    const int m = mirror ? p.n() : p.m(), n = mirror ? p.m() : p.n();
    const auto op = [&](const Operand& x) {
      return fortran_ ? "NT"[x.transposed] : 111 + x.transposed;
    };  // or CBLAS's codes
    // In the order of kRoles.
    values_ = {0,
               0,
               0,
               m,
               n,
               p.k(),
               m,
               matrices[0].stride,
               matrices[1].stride,
               p.c.stride,
               op(matrices[0]),
               op(matrices[1]),
               kPerThreadStream,
               address_of(site_.cublas_handle),
               site_.setup.threads,
               address_of(&p)};
    for (std::size_t i = 0; i < roles_.size(); ++i) {
      const auto [role, number] = roles_[i];
      const Parameter& parameter = function_.parameters[i];
      mnisttrain_argument& argument = call_.arguments[i];
      if (role < matrices.size()) {
        set_matrix(argument, parameter, matrices[role], role == 2);
      } else if (role == kAlpha || role == kAlpha + 1) {
        values_[role] = real_bits(role == kAlpha ? p.alpha : p.beta, parameter.element());
        argument.bits =
            parameter.type.form == mnisttrain_real ? values_[role] : address_of(&values_[role]);
      } else if (role == kRoles.size()) {
        argument.bits = parameter.type.form == mnisttrain_real
                            ? real_bits(static_cast<float>(number), parameter.element())
                            : number;
      } else {
        argument.bits = fortran_ ? address_of(&values_[role]) : values_[role];
      }
    }
    set_matrix(call_.arguments[mnisttrain_result], {}, p.c, returns_c_);
    set_launch(m, n);
  }

  // These machines store a number's lowest bytes first, so a narrower type finds its value there
  // too.
  static long long real_bits(float value, Element element) {
    long long bits = 0;
    convert_value(value, element, &bits);
    return bits;
  }

  void set_matrix(mnisttrain_argument& argument, const Parameter& parameter, const Operand& x,
                  bool is_c) {
    argument.rows = x.transposed ? x.cols : x.rows;
    argument.cols = x.transposed ? x.rows : x.cols;
    argument.copy_back = is_c ? 1 : 0;
    argument.bits = address_of(x.data);
    if (parameter.type.form == mnisttrain_rows)
      argument.bits = address_of(row_pointers(argument.bits, argument.rows,
                                              argument.cols * bytes_of(parameter.element())));
  }

  const long long* row_pointers(long long first, int rows, int row_bytes) {
    const std::tuple key{first, rows, row_bytes};
    if (!row_tables_.contains(key)) {
      std::vector<long long> addresses(rows);
      for (int i = 0; i < rows; ++i) addresses[i] = first + 1LL * i * row_bytes;
      row_tables_.try_emplace(key, *site_.setup.device, addresses);
    }
    return row_tables_.at(key).data();
  }

  void set_launch(int m, int n) {
    call_.launch = {};
    if (!function_.is_global) return;
    const auto& [threads, cells] = plan_.block;
    const bool x_rows = plan_.reading.x_rows;
    unsigned across = ceil_div(x_rows ? m : n, cells[0]), down = ceil_div(x_rows ? n : m, cells[1]);
    if (plan_.reading.flat_grid) {
      const bool by_cells = cells[1] == 1 && cells[0] < kWholeSide;  // which run on from row to row
      across = by_cells ? ceil_div(1LL * m * n, cells[0]) : across * down;
      down = 1;
    }
    call_.launch = {{across, down, 1},
                    {static_cast<unsigned>(threads[0]), static_cast<unsigned>(threads[1]), 1},
                    function_.shared_bytes};
  }

  // The last result is freed once another has come, unless the function returns the same memory.
  void take_returned_pointer(const Matrix& c, bool by_rows) {
    // NOLINTNEXTLINE(performance-no-int-to-ptr): the shim passes an address as a number
    auto* const result = reinterpret_cast<char*>(call_.arguments[mnisttrain_result].bits);
    if (result == nullptr) throw KernelError({Fault::kCrashed}, "it returned a null pointer");
    const std::ptrdiff_t row_bytes = std::ptrdiff_t{c.cols} * bytes_of(function_.result.element());
    std::vector<char*> blocks{result};
    char* previous = nullptr;
    for (int i = 0; i < c.rows; ++i) {
      char* row = by_rows ? reinterpret_cast<char**>(result)[i] : result + i * row_bytes;
      std::memcpy(reinterpret_cast<char*>(c.data) + i * row_bytes, row, row_bytes);
      if (by_rows && (i == 0 || row != previous + row_bytes)) blocks.push_back(row);
      previous = row;
    }
    if (!returned_.empty() && returned_[0] != result) std::ranges::for_each(returned_, std::free);
    returned_ = blocks;
  }

  static constexpr std::size_t kAlpha = kRoles.size() - 2;

  Function function_;
  CallPlan plan_;
  Site site_;
  bool fortran_ = is_fortran(function_), returns_c_ = !plan_.reading.has("C");
  std::vector<std::pair<std::size_t, int>> roles_;  // the place in kRoles, or else a number
  std::array<long long, kRoles.size()> values_{};
  mnisttrain_call call_{};
  std::map<std::tuple<long long, int, int>, Buffer<long long>> row_tables_;
  std::vector<char*> returned_;
};

}  // namespace

Block Block::parse(const std::string& text) {
  const auto pair = [&](const std::string& part, long long most) {
    const std::vector<std::string> sizes = split(part, 'x');
    const int x = parse_number<int>(sizes[0]).value_or(0),
              y = sizes.size() == 1 ? 1 : parse_number<int>(sizes[1]).value_or(0);
    if (sizes.size() > 2 || x < 1 || y < 1 || x > most / y)
      refuse(
          "--block takes up to 1,024 threads as in 32x8, or threads and their cells of C as in "
          "256:64x64, not '{}'",
          text);
    return std::array{x, y};
  };
  const std::size_t colon = text.find(':');
  return {pair(text.substr(0, colon), 1024),
          pair(text.substr(colon + 1), 1LL * kWholeSide * kWholeSide)};
}

Adapter::Kernel bind(const Function& function, const CallPlan& plan, const Site& site) {
  const auto caller = std::make_shared<Caller>(function, plan, site);
  Adapter::Kernel kernel{[caller](const Product& p) { caller->call(p); }};
  if (function.result.is_matrix() ||
      std::ranges::any_of(function.parameters, &Parameter::is_object)) {
    kernel.before = [caller](const Product& p) { caller->before(p); };
    kernel.after = [caller](const Product& p) { caller->after(p); };
  }
  return kernel;
}

bool knows_sizes(const Function& function, const CallPlan& plan) {
  return plan.reading.has_sizes() || plan.fixed.m > 0 ||
         parameter_for("A", plan.reading, function).type.form == mnisttrain_matrix;
}

Abilities abilities_of(const Function& function, const CallPlan& plan, const GemmOptions& options) {
  const Reading& reading = plan.reading;
  const bool mirror = reading.column_major;
  Abilities can{.alpha = reading.has("alpha"),
                .beta = reading.has("beta"),
                // The tutorials that have leading dimensions and no beta all add to C.
                .adds = !reading.has("beta") && (options.adds_to_c || reading.has("ldc")),
                .square = (reading.has("size") || reading.square) && plan.fixed.m == 0,
                .multiple = parse_pad(options.pad),
                .column_major = mirror,
                .a_transposed = mirror ? reading.b_transposed : reading.a_transposed,
                .b_transposed = mirror ? reading.a_transposed : reading.b_transposed,
                .own_copies = !function.places_of(mnisttrain_rows).empty(),
                .fixed = plan.fixed};
  if (!reading.has("product")) {
    can.input = parameter_for("A", reading, function).element();
    can.output = parameter_for("C", reading, function).element();
  }
  can.objects = std::ranges::any_of(function.parameters, &Parameter::is_object);
  can.strides = reading.has("lda") && reading.has("ldb") && reading.has("ldc");
  can.everything = !can.converts() &&
                   (reading.has("product") || (reading.has("transa") && reading.has("transb")));
  return can;
}

std::string describe(const Function& function, const CallPlan& plan, const Abilities& can) {
  const Reading& reading = plan.reading;
  const std::string call = fmt::format("{}({})", function.name, join(reading.roles));
  if (reading.has("product")) return call + ", mnisttrain's own form";
  const auto& [m, n, k, transpose_a, transpose_b] = plan.fixed;
  std::string text =
      fmt::format("{}{}{}, {}-major, with {}", call, reading.has("C") ? "" : " returning C",
                  can.converts() ? fmt::format(" on {}", name_of(can.input)) : "",
                  reading.column_major ? "column" : "row",
                  m > 0        ? fmt::format("A {0}×{2} and B {2}×{1} only", m, n, k)
                  : can.square ? "square matrices only"
                               : "A m×k and B k×n");
  if (reading.a_transposed) text += "; A is stored transposed";
  if (reading.b_transposed) text += "; B is stored transposed";
  if (can.adds) text += "; it is given zeros in C, to add to";
  if (function.is_global) {
    const auto& [threads, cells] = plan.block;
    const auto side = [](int count) { return count < kWholeSide ? std::to_string(count) : "all"; };
    text += fmt::format(
        "; launched in blocks of {}×{} threads, {}, with x along {}", threads[0], threads[1],
        threads == cells ? "a thread a cell"
                         : fmt::format("each for {}×{} cells", side(cells[0]), side(cells[1])),
        reading.flat_grid ? "all of C"
        : reading.x_rows  ? "the rows"
                          : "the columns");
  }
  if (can.multiple != 1)
    text += "; sizes padded to " +
            (can.multiple == 0 ? "powers of two" : fmt::format("multiples of {}", can.multiple));
  return text;
}

}  // namespace mnisttrain::own
