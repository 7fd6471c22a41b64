#include "released/isolate.h"

#include "kernels/worker/worker.h"

namespace mnisttrain {

Json isolated(const std::function<Json()>& work, const std::function<void()>& while_waiting) {
  const auto print = [](const std::string& text) { fmt::print(stderr, "{}\n", text); };
  Worker worker([&](const Json&, const Listener&) { return work(); },
                {.notice = print, .may_stop = while_waiting});
  Json result = worker.ask();
  worker.show_output("The child process");
  return result;
}

}  // namespace mnisttrain
