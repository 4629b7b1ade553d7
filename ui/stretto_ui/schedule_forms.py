"""A schedule as the text of its editor's fields, and back. Nothing is lost either way."""

import re
from datetime import UTC, tzinfo
from typing import Literal

from stretto_control_plane.runs.starts import StartRequest
from stretto_control_plane.schedules.commands import target_of
from stretto_control_plane.schedules.queries import StoredSchedule
from stretto_model import payloads
from stretto_model.arguments import check_range, check_text
from stretto_model.bare_values import unwrap_json
from stretto_model.clock import datetime_at, epoch_ms
from stretto_model.errors import InvalidArgument
from stretto_model.limits import MAX_INT32
from stretto_model.run.commands import SaveSchedule
from stretto_model.schedule.records import Overlap, Payloads, Schedule
from stretto_model.schedule.timing import CronInZone, Timing, parse_duration
from stretto_model.schedule.wording import duration_text, parse_end, parse_time, zone_of
from stretto_model.schedule.zones import zone_named
from stretto_ui.json_text import indented
from stretto_ui.masked_edits import with_hidden_values
from stretto_ui.page_requests import Form, typed_object, typed_value, whole_number

_OWN_ZONE = re.compile(r"([^(]*)\(([^()]*)\)")


class TimingForm(Form):
    rhythm: Literal["cron", "interval"] = "cron"
    # One expression a line. Each may end in a zone of its own, in brackets.
    crons: str = ""
    zone: str = ""
    every: str = ""
    start: str = ""
    end: str = ""
    jitter: str = ""

    def timing(self) -> Timing:
        crons, every = tuple[CronInZone, ...](), 0
        if self.rhythm == "interval":
            every = parse_duration("The interval", self.every.strip())
        elif not (crons := tuple(map(self._cron, filter(str.strip, self.crons.splitlines())))):
            raise InvalidArgument("Give a cron expression, such as 30 2 * * MON-FRI.")
        zone = zone_named(check_text("The time zone", self._zone)) if crons else UTC
        start, end, jitter = self.start.strip(), self.end.strip(), self.jitter.strip()
        timing = Timing(
            crons,
            every,
            epoch_ms(parse_time("The start", start, zone)) if start else 0,
            epoch_ms(parse_end("The end", end, zone)) if end else 0,
            parse_duration("The jitter", jitter) if jitter else 0,
        )
        timing.check()
        return timing

    @property
    def _zone(self) -> str:
        return self.zone.strip() or "UTC"

    def _cron(self, line: str) -> CronInZone:
        if match := _OWN_ZONE.fullmatch(line.strip()):
            return CronInZone(match[1].strip(), match[2].strip())
        return CronInZone(line.strip(), self._zone)


class ScheduleForm(TimingForm):
    name: str = ""
    description: str = ""
    workflow: str = ""
    version: str = ""
    input: str = ""
    overlap: Overlap = Overlap.ALLOW
    catch_up: str = ""
    paused: str = ""
    correlation_id: str = ""
    priority: str = ""
    domains: str = ""
    # The digest of the schedule that the editor was opened on. A new one has none.
    replaces: str = ""

    def start_request(self, old: Payloads | None) -> StartRequest:
        """`old` is what the edited schedule has, with nothing masked."""
        typed = typed_value(self.input, "The input")
        version, domains = self.version.strip(), typed_object(self.domains, "The domains")
        if not all(isinstance(each, str) for each in payloads.decode(domains).values()):
            raise InvalidArgument('The domains are text, as in {"encode": "gpu"}.')
        number = whole_number(version, "version") if version else None
        check_range("The version", number or 0, 0, MAX_INT32)
        return StartRequest(
            self.workflow,
            number,
            with_hidden_values(typed, old.input) if old else typed,
            correlation_id=self.correlation_id,
            priority=whole_number(self.priority.strip() or "0", "priority"),
            task_to_domain=payloads.decode(domains),
            definition=old.definition if old else None,
        )

    def command(self, start: StartRequest) -> SaveSchedule:
        target, given = target_of(start)
        schedule = Schedule(
            self.name, self.timing(), target, self.overlap, bool(self.catch_up), self.description
        )
        return SaveSchedule(
            self.request_id,
            schedule,
            given,
            overwrite=bool(self.replaces),
            paused=bool(self.paused) or None,
            replaces=self.replaces,
        )


def form_of(stored: StoredSchedule, given: Payloads) -> ScheduleForm:
    schedule, timing, target = stored.schedule, stored.schedule.timing, stored.schedule.target
    zone = timing.crons[0].zone if timing.crons else "UTC"
    lines = (x.expression + ("" if x.zone == zone else f" ({x.zone})") for x in timing.crons)
    return ScheduleForm(
        rhythm="cron" if timing.crons else "interval",
        crons="\n".join(lines),
        zone=zone,
        every=duration_text(timing.every) if timing.every else "",
        start=_typed_time(timing.start_at, zone_of(timing.crons)),
        end=_typed_time(timing.end_at, zone_of(timing.crons)),
        jitter=duration_text(timing.jitter) if timing.jitter else "",
        name=schedule.name,
        description=schedule.description,
        workflow=target.name,
        version="" if target.version is None else str(target.version),
        input=indented(unwrap_json(given.input)),
        overlap=schedule.overlap,
        catch_up="on" if schedule.catch_up else "",
        correlation_id=target.correlation_id,
        priority=str(target.priority or ""),
        domains=payloads.encode(target.task_to_domain).decode() if target.task_to_domain else "",
        replaces=stored.state.digest,
    )


def _typed_time(ms: int, zone: tzinfo) -> str:
    if not ms:
        return ""
    moment = datetime_at(ms).astimezone(zone)
    # Only its offset tells the second of two equal times apart, when the clock goes back.
    shown = moment if moment.fold else moment.replace(tzinfo=None)
    return shown.isoformat(" ", "milliseconds" if ms % 1000 else "seconds")
