#include "support/process_state.h"

#include <fcntl.h>
#include <unistd.h>

namespace mnisttrain {

KeepProcessState::KeepProcessState() : folder_(::open(".", O_PATH | O_CLOEXEC)) {
  ::fegetmode(&mode_);
  ::sched_getaffinity(0, sizeof cores_, &cores_);
}

KeepProcessState::~KeepProcessState() {
  ::fesetmode(&mode_);
  ::sched_setaffinity(0, sizeof cores_, &cores_);
  [[maybe_unused]] const int ignored = ::fchdir(folder_);
  ::close(folder_);
}

}  // namespace mnisttrain
