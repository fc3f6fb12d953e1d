#include "client/output/report.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <ctime>
#include <filesystem>

#include "base/text.h"
#include "base/write.h"
#include "client/output/report_style.h"
#include "media/markup.h"

namespace fw {
namespace {

// These keep the page small enough to mail.
constexpr size_t kMostIllustrated = 200;
constexpr size_t kMostRows = 1000;
constexpr int64_t kStripCells = 1000;

std::string html(std::string_view bytes) {
  return media::escape_markup(printable(bytes));
}

std::string html(const mhl::Hash& hash) {
  return fmt::format("<code>{} {}</code>", name_of(hash.algorithm), hash.text);
}

std::string figures_html(const ReportPage::Rows& figures) {
  std::string text = "<dl>";
  for (const auto& [label, value] : figures) {
    if (!value.empty()) text += fmt::format("<div><dt>{}</dt><dd>{}</dd></div>", label, html(value));
  }
  return text + "</dl>\n";
}

// `row` gives a row's cells as HTML.
std::string table_html(std::string_view title, size_t rows,
                       const std::function<std::vector<std::string>(size_t)>& row) {
  if (rows == 0) return {};
  std::string text = fmt::format("<section><h2>{}</h2><table>\n", title);
  for (size_t index = 0; index < std::min(rows, kMostRows); ++index) {
    text += "<tr>";
    for (const std::string& cell : row(index)) text += "<td>" + cell + "</td>";
    text += "</tr>\n";
  }
  if (rows > kMostRows) text += fmt::format("<tr><td class=faint>and {} more</td></tr>", rows - kMostRows);
  return text + "</table></section>\n";
}

class Page {
 public:
  Page(const ReportPage& report, const Survey& clips, const Examiner& examiner)
      : report_(report), examiner_(examiner), tree_(examiner.tree()) {
    for (const bool stills : {false, true}) {
      for (const SurveyedClip& one : clips) {
        const bool shown = !stills || cards_.size() < kMostIllustrated;
        if (one.clip->is_still == stills && shown && !one.clip->sequence.frames.empty())
          cards_.push_back({&one, {}});
      }
    }
  }

  void illustrate(media::ImageHelpers& helpers, const std::stop_token& stop) {
    std::vector<Shot*> shots;
    for (size_t index = 0; index < std::min(cards_.size(), kMostIllustrated); ++index) {
      Card& card = cards_[index];
      const std::vector<media::Frame>& frames = card.clip->review.sound;
      if (frames.empty()) continue;
      for (const size_t place : std::set<size_t>{0, frames.size() / 2, frames.size() - 1}) {
        card.shots.push_back({frames[place], {}, {}});
      }
      for (Shot& shot : card.shots) shots.push_back(&shot);
    }
    WorkPool(std::min(usable_cores(), 8U) - 1).for_each(shots.size(), 1, [&](size_t index) {
      Shot& shot = *shots[index];
      shot.jpeg_base64 = helpers.ask(media::Task::thumbnail, tree_.local_path(shot.frame.file)).jpeg_base64;
      shot.digest = digest_of_file(shot.frame.file, stop);
    });
  }

  std::string text() const {
    static constexpr std::array kMoods{"good", "warned", "bad"};
    std::string text = fmt::format(
        "<!DOCTYPE html>\n<html lang=en><head><meta charset=utf-8>\n"
        "<meta name=viewport content=\"width=device-width, initial-scale=1\">\n"
        "<meta http-equiv=Content-Security-Policy content=\"default-src 'none'; img-src data:; style-src "
        "'unsafe-inline'\">\n"
        "<title>{0}</title><style>{1}</style></head><body>\n<h1>{0}</h1><p class=faint>{2}{3}</p>\n"
        "<section><p class=\"verdict {4}\">{5}</p>\n",
        report_.title, kReportStyle, report_.subject.empty() ? "" : html(report_.subject) + " &middot; ",
        format_utc(time(nullptr), "%F %R UTC"), kMoods.at(static_cast<size_t>(report_.mood)),
        html(report_.verdict));
    ReportPage::Rows figures{{"Files", std::to_string(tree_.files)},
                             {"Size", format_bytes(static_cast<double>(tree_.bytes))}};
    figures.insert(figures.end(), report_.figures.begin(), report_.figures.end());
    if (report_.barely_checked > 0)
      figures.emplace_back("Checked only for being non-empty", count_of(report_.barely_checked, "frame"));
    text += figures_html(figures) + "</section>\n";
    text += table_html("Problems", report_.problems.size(), [&](size_t row) {
      const Problem& problem = report_.problems[row];
      return std::vector{"<code>" + html(problem.file) + "</code>", html(problem.message)};
    });
    for (const Card& card : cards_) {
      if (!card.clip->clip->is_still) text += sequence_html(card);
    }
    text += stills_html();
    const std::vector<uint32_t> others = other_files(tree_);
    text += table_html("Other files", others.size(), [&](size_t row) { return file_cells(others[row]); });
    text += table_html("ASC MHL", report_.manifests.size(), [&](size_t row) {
      return std::vector{html(report_.manifests[row].first),
                         "<code>" + html(report_.manifests[row].second) + "</code>"};
    });
    return text + "<footer>Framewire " FRAMEWIRE_VERSION
                  ". Log and linear pictures are converted for viewing, and are no guide to "
                  "colour.</footer>\n</body></html>\n";
  }

 private:
  struct Shot {
    media::Frame frame;
    std::string jpeg_base64;
    std::string digest;  // As HTML.
  };
  struct Card {
    const SurveyedClip* clip;
    std::vector<Shot> shots;
  };

  std::string digest_of_file(uint32_t id, const std::stop_token& stop) const {
    if (const mhl::Hashes& known = examiner_.hashed(id).hashes; !known.empty()) return html(known[0]);
    const Fd file(open(tree_.local_path(id).c_str(), O_RDONLY | O_NONBLOCK | O_CLOEXEC));
    mhl::Hasher hasher({examiner_.options().algorithm()});
    try {
      hasher.add(file.get(), 0, state_of(file.get()).value_or(tree_.entries[id].state).size, stop);
    } catch (const Error& error) {
      return html(error.what());
    }
    return html(hasher.finish()[0]);
  }

  // As ASC MHL hashes the content of a folder that holds just these frames.
  std::string digest_of_sequence(const media::Clip& clip) const {
    const mhl::Algorithm algorithm = examiner_.options().algorithm();
    mhl::FolderHasher hasher(algorithm);
    for (const media::Frame frame : clip.sequence.frames) {
      const mhl::Hashes& hashes = examiner_.hashed(frame.file).hashes;
      if (hashes.empty()) return {};
      hasher.add("", {hashes[0], hashes[0]});
    }
    return fmt::format("{} {}", name_of(algorithm), hasher.finish().content.text);
  }

  static std::string shot_html(const Shot& shot, const std::string& caption) {
    const std::string picture = shot.jpeg_base64.empty()
                                    ? "<div class=blank>no preview</div>"
                                    : fmt::format(R"(<img alt="" src="data:image/jpeg;base64,{}">)",
                                                  media::escape_markup(shot.jpeg_base64));
    return fmt::format("<figure>{}<figcaption>{} &middot; {}</figcaption></figure>\n", picture, caption,
                       shot.digest);
  }

  // Each cell shows the worst of its frames, so that one bad frame in a feature can still be seen.
  std::string strip_html(const SurveyedClip& one) const {
    static constexpr std::array kClasses{"good", "gap", "warned", "bad"};
    enum State : uint8_t { kWhole, kGap, kOdd, kBad };
    const media::Clip& clip = *one.clip;
    int64_t first = clip.sequence.frames.front().number;
    int64_t last = clip.sequence.frames.back().number;
    for (const media::Span& gap : clip.missing) {
      first = std::min(first, gap.first);
      last = std::max(last, gap.last);
    }
    std::vector<State> cells(kStripCells, kWhole);
    const auto paint = [&](int64_t from, int64_t to, State state) {
      const int64_t begin = std::min((from - first) * kStripCells / (last - first + 1), kStripCells - 3);
      const int64_t end = std::max((to - first + 1) * kStripCells / (last - first + 1), begin + 3);
      for (int64_t cell = begin; cell < end; ++cell) cells[cell] = std::max(cells[cell], state);
    };
    for (const media::Span& gap : clip.missing) paint(gap.first, gap.last, kGap);
    for (const media::Finding& finding : one.review.findings) {
      const bool odd =
          finding.fault == media::Fault::format_change || finding.fault == media::Fault::timecode_break;
      paint(finding.frame, finding.frame, odd ? kOdd : kBad);
    }
    for (const media::Frame frame : clip.sequence.frames) {
      if (report_.is_transfer && !examiner_.has_arrived(frame.file)) paint(frame.number, frame.number, kBad);
    }

    std::string text = fmt::format(
        R"(<svg viewBox="0 0 {} 1" preserveAspectRatio="none" shape-rendering="crispEdges">)", kStripCells);
    for (auto run = cells.begin(); run != cells.end();) {
      const auto end = std::find_if(run, cells.end(), [&](State state) { return state != *run; });
      text += fmt::format(R"(<rect class="{}" x="{}" width="{}" height="1"/>)", kClasses.at(*run),
                          run - cells.begin(), end - run);
      run = end;
    }
    return text + fmt::format(
                      "</svg><div class=\"axis faint\"><span>{}</span><span><i class=good>&#9632;</i>whole"
                      "<i class=gap>&#9632;</i>missing<i class=warned>&#9632;</i>format or timecode"
                      "<i class=bad>&#9632;</i>damaged{}</span><span>{}</span></div>\n",
                      first, report_.is_transfer ? " or not delivered" : "", last);
  }

  std::string sequence_html(const Card& card) const {
    const SurveyedClip& one = *card.clip;
    std::string text = fmt::format("<section class=clip><h2>{}</h2>\n", html(one.clip->pattern()));
    text += figures_html({{"Frames", std::to_string(one.clip->sequence.frames.size())},
                          {"Size", format_bytes(static_cast<double>(one.review.bytes))},
                          {"Format", one.format()},
                          {"Timecode", one.timecodes()},
                          {"Playback", one.playback()},
                          {"Digest of all frames", digest_of_sequence(*one.clip)}});
    text += "<div class=pictures>\n";
    for (const Shot& shot : card.shots) text += shot_html(shot, std::to_string(shot.frame.number));
    return text + "</div>\n" + strip_html(one) + "</section>\n";
  }

  std::string stills_html() const {
    std::string text;
    for (const Card& card : cards_) {
      if (!card.clip->clip->is_still || card.shots.empty()) continue;
      text += shot_html(card.shots[0], html(card.clip->clip->pattern()) + "<br>" + html(card.clip->format()));
    }
    return text.empty() ? "" : "<section><h2>Stills</h2><div class=pictures>\n" + text + "</div></section>\n";
  }

  std::vector<std::string> file_cells(uint32_t id) const {
    const mhl::Hashes& hashes = examiner_.hashed(id).hashes;
    const bool lost = report_.is_transfer && !examiner_.has_arrived(id);
    return {"<code>" + html(shown_path(tree_, id)) + "</code>",
            format_bytes(static_cast<double>(tree_.entries[id].state.size)),
            lost             ? "<span class=bad>not delivered</span>"
            : hashes.empty() ? ""
                             : html(hashes[0])};
  }

  const ReportPage& report_;
  const Examiner& examiner_;
  const SourceTree& tree_;
  std::vector<Card> cards_;
};

}  // namespace

void require_writable_report(const std::string& path) {
  if (path.empty()) return;
  // The next word is taken for the report's name, and may have been meant as a source.
  const std::string extension = media::extension_of(path);
  if (extension != "html" && extension != "htm")
    fail(Kind::usage, "--report takes a name that ends in .html, not '{}'", path);
  const std::filesystem::path folder = std::filesystem::absolute(path).parent_path();
  if (eaccess(path.c_str(), W_OK) != 0 && (errno != ENOENT || eaccess(folder.c_str(), W_OK) != 0)) {
    throw system_error(Kind::refused, fmt::format("cannot write the report '{}'", path));
  }
}

void write_report(const std::string& path, const ReportPage& report, const Survey& clips,
                  const Examiner& examiner, media::ImageHelpers& helpers, const std::stop_token& stop) {
  Page page(report, clips, examiner);
  page.illustrate(helpers, stop);
  const std::string text = page.text();
  const std::string what = fmt::format("cannot write the report '{}'", path);
  const Fd file(
      check(open(path.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666), Kind::write_failed, what));
  write_all(file.get(), text, what);
}

}  // namespace fw
