#include "src/base/sync/fair_mutex.hpp"

#include "src/base/sync/event.hpp"

namespace gpuann {

void FairMutex::enter(Role role, const Call& call) {
  std::unique_lock guard(mutex_);
  if (first_waiter_ == nullptr && try_enter(role)) return;

  Waiter self{role};
  *link_to(nullptr) = &self;
  const auto admitted = [&self] { return self.admitted; };
  if (call.cancel == nullptr) return admitted_.wait(guard, admitted);
  while (!admitted_.wait_for(guard, kCancelPollTime, admitted)) {
    if (!call.cancelled()) continue;
    *link_to(&self) = self.next;
    admit_waiters();  // readers may have waited only for this writer
    Call::throw_cancelled();
  }
}

void FairMutex::leave(Role role) {
  const std::lock_guard guard(mutex_);
  if (role == Role::writer) {
    writer_ = false;
  } else {
    --readers_;
  }
  admit_waiters();
}

bool FairMutex::try_enter(Role role) {
  if (writer_ || (role == Role::writer && readers_ > 0)) return false;
  if (role == Role::writer) {
    writer_ = true;
  } else {
    ++readers_;
  }
  return true;
}

void FairMutex::admit_waiters() {
  const Waiter* const first = first_waiter_;
  while (first_waiter_ != nullptr && try_enter(first_waiter_->role)) {
    first_waiter_->admitted = true;
    first_waiter_ = first_waiter_->next;
  }
  if (first_waiter_ != first) admitted_.notify_all();
}

FairMutex::Waiter** FairMutex::link_to(const Waiter* waiter) {
  Waiter** link = &first_waiter_;
  while (*link != waiter) link = &(*link)->next;
  return link;
}

}  // namespace gpuann
