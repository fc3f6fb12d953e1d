#include "transport/lane_desk.h"

#include <algorithm>

#include "base/error.h"
#include "base/random.h"

namespace fw {

LaneDesk::Booking::Booking(LaneDesk& desk, size_t tickets) : desk_(desk), tokens_(tickets) {
  for (wire::Token& token : tokens_) fill_random(token);
  const std::lock_guard lock(desk_.mutex_);
  for (const wire::Token& token : tokens_) desk_.booked_.emplace(token, nullptr);
}

LaneDesk::Booking::~Booking() {
  const std::lock_guard lock(desk_.mutex_);
  for (const wire::Token& token : tokens_) desk_.booked_.erase(token);
}

std::unique_ptr<Link> LaneDesk::Booking::collect(const wire::Token& token) {
  std::unique_lock lock(desk_.mutex_);
  const auto booked = desk_.booked_.find(token);
  if (booked == desk_.booked_.end() || std::count(tokens_.begin(), tokens_.end(), token) == 0) {
    fail(Kind::protocol, "the client named a lane that is not its own");
  }
  if (!desk_.admitted_.wait_for(lock, kSilenceLimit, [&] { return booked->second != nullptr; })) {
    fail(Kind::peer_lost, "a lane did not reach the service");
  }
  return std::move(desk_.booked_.extract(booked).mapped());
}

bool LaneDesk::admit(const wire::Ticket& ticket, const std::function<std::unique_ptr<Link>()>& accept) {
  const std::lock_guard lock(mutex_);
  const auto booked = booked_.find(ticket.token);
  if (!ticket.valid() || booked == booked_.end() || booked->second) return false;
  booked->second = accept();
  admitted_.notify_all();
  return true;
}

}  // namespace fw
