#include "client/inspect.h"

#include <algorithm>

#include "base/text.h"
#include "client/output/report.h"
#include "transfer/source/examiner.h"

namespace fw {
namespace {

// Each helper holds a band of a picture, and a hundred megabytes of libraries.
constexpr unsigned kMostDecoders = 16;

// Gives the frame a fault if it is damaged. Returns why it could not be judged, if it could not.
std::optional<std::string> decode(const std::string& path, media::FrameFacts& frame,
                                  media::ImageHelpers& helpers) {
  const media::Picture picture = helpers.ask(media::Task::decode, path);
  const bool unopened = picture.outcome == media::Outcome::unopened && frame.format.type.empty();
  if (unopened || picture.outcome == media::Outcome::damaged) {
    frame.fault = unopened ? media::Fault::bad_header : media::Fault::undecodable;
    frame.detail = "does not decode: " + picture.message;
  } else if (picture.outcome != media::Outcome::done) {
    return picture.message;
  }
  return std::nullopt;
}

// Decodes the frames that look whole. Those that it cannot judge are a warning, one for each clip. Returns
// how many of those have no known structure either.
size_t decode_all(Inspection& inspection, std::vector<media::FrameFacts>& facts, media::ImageHelpers& helpers,
                  Console& console) {
  struct Job {
    const media::Clip* clip;
    size_t file;
    std::optional<std::string> why_not;
  };
  const SourceTree& tree = inspection.tree;
  std::vector<Job> jobs;
  ProgressSample total;
  for (const media::Clip& clip : tree.clips) {
    for (const media::Frame frame : clip.sequence.frames) {
      if (facts[frame.file].fault != media::Fault::none) continue;
      jobs.push_back({&clip, frame.file, {}});
      total.frame_bytes = total.bytes += facts[frame.file].size;
      ++total.frames;
    }
  }

  std::atomic<uint64_t> frames_done = 0;
  std::atomic<uint64_t> bytes_done = 0;
  const Console::Meter meter(console, [&] {
    ProgressSample sample = total;
    sample.frames_done = frames_done;
    sample.bytes_done = bytes_done;
    return sample;
  });
  WorkPool(std::min(usable_cores(), kMostDecoders) - 1).for_each(jobs.size(), 1, [&](size_t index) {
    Job& job = jobs[index];
    media::FrameFacts& frame = facts[job.file];
    job.why_not = decode(tree.local_path(job.file), frame, helpers);
    ++frames_done;
    bytes_done += frame.size;
  });

  std::erase_if(jobs, [](const Job& job) { return !job.why_not; });
  for (auto first = jobs.begin(); first != jobs.end();) {
    const auto end = std::find_if(first, jobs.end(), [&](const Job& job) { return job.clip != first->clip; });
    inspection.warn({first->clip->pattern(), "undescribed",
                     fmt::format("{} could not be decoded here, which is no sign of damage: {}",
                                 count_of(end - first, "frame"), *first->why_not)});
    first = end;
  }
  return std::count_if(jobs.begin(), jobs.end(),
                       [&](const Job& job) { return facts[job.file].format.type.empty(); });
}

std::string all_clear(const Inspection& inspection) {
  return inspection.barely_checked == 0 ? "No gaps, and no damaged frames." : "No gaps, and no damage found.";
}

std::string text_of(const SurveyedClip& one) {
  const media::Clip& clip = *one.clip;
  const std::vector<media::Frame>& frames = clip.sequence.frames;
  std::string text = printable(clip.pattern());
  const auto add = [&](std::string_view label, const std::string& value) {
    if (value.empty()) return;
    text += clip.is_still ? "  " : fmt::format("\n  {:10}", label);
    text += printable(value);
  };
  const std::string size = format_bytes(static_cast<double>(one.review.bytes));
  if (clip.is_still) {
    add("size", size);
  } else if (!frames.empty()) {
    add("frames",
        fmt::format("{}, {}, {}", media::format_range({{frames.front().number, frames.back().number}}),
                    count_of(frames.size(), "frame"), size));
  }
  add("format", one.format());
  add("timecode", one.timecodes());
  if (!clip.is_still && !frames.empty()) add("playback", one.playback());
  return text + '\n';
}

}  // namespace

std::vector<Problem> Inspection::folded_problems() const {
  std::vector<Problem> all;
  for (const SurveyedClip& one : clips) {
    for (Problem& problem : media::fold_gaps(*one.clip)) all.push_back(std::move(problem));
    for (Problem& problem : media::fold_findings(*one.clip, one.review)) all.push_back(std::move(problem));
  }
  return all;
}

int Inspection::exit_status() const {
  return std::max(ProblemLog::exit_status(), folded_problems().empty() ? 0 : 1);
}

std::string Inspection::text() const {
  if (was_ended()) return {};
  std::string text;
  size_t sequences = 0;
  size_t frames = 0;
  for (const bool stills : {false, true}) {
    for (const SurveyedClip& one : clips) {
      if (one.clip->is_still != stills) continue;
      text += text_of(one);
      sequences += stills ? 0 : 1;
      frames += stills ? 0 : one.clip->sequence.frames.size();
    }
  }
  text += fmt::format("{}{} of {}, and {}; {} in all.\n", text.empty() ? "" : "\n",
                      count_of(sequences, "sequence"), count_of(frames, "frame"),
                      count_of(other_files(tree).size(), "other file"),
                      format_bytes(static_cast<double>(tree.bytes)));
  if (barely_checked > 0)
    text += fmt::format("Checked only for being non-empty: {}.\n", count_of(barely_checked, "frame"));
  const std::vector<Problem> problems = folded_problems();
  if (problems.empty())
    return text + (errors().empty() ? all_clear(*this) + '\n' : "Some files could not be inspected.\n");
  text += count_of(problems.size(), "problem") + ":\n";
  for (const Problem& problem : problems) text += "  " + printable(line_for(problem)) + '\n';
  return text;
}

void inspect(const InspectOptions& options, Console& console, Inspection& inspection,
             const std::stop_token& stop) {
  require_writable_report(options.report_file);
  ScanOptions scan_options = options.scan;
  scan_options.follow_links = true;
  scan_options.only_looking = true;
  inspection.tree = scan(options.sources, scan_options, stop);
  const SourceTree& tree = inspection.tree;
  for (const Problem& problem : tree.problems) inspection.error(problem);

  Examiner examiner(tree, {}, stop);
  examiner.check_the_rest(stop);
  media::ImageHelpers helpers(stop);
  if (options.deep) inspection.barely_checked = decode_all(inspection, examiner.facts(), helpers, console);
  inspection.clips = survey(tree, examiner.facts());
  if (!options.deep) inspection.barely_checked = count_barely_checked(inspection.clips);
  if (const auto warning = describe(inspection.clips, tree, helpers)) inspection.warn(*warning);
  if (options.report_file.empty()) return;

  ReportPage report{.title = "Inspection report", .problems = inspection.folded_problems()};
  report.problems.insert(report.problems.end(), inspection.errors().begin(), inspection.errors().end());
  report.verdict = report.problems.empty() ? all_clear(inspection)
                                           : count_of(report.problems.size(), "problem") + " found.";
  report.mood = report.problems.empty() ? ReportPage::Mood::good : ReportPage::Mood::bad;
  report.figures = {{"Checked", options.deep ? "structure and decoding" : "structure"},
                    {"Time", format_duration(inspection.seconds())}};
  report.barely_checked = inspection.barely_checked;
  write_report(options.report_file, report, inspection.clips, examiner, helpers, stop);
}

}  // namespace fw
