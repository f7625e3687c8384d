"""Which mail is due: a topic's notices, less what is exempt, told already or over a limit."""

from collections.abc import Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

from forewarn_alerting.mail.message import Mail, compose
from forewarn_alerting.mail.notice import MailContent, MailContext, Topic
from forewarn_alerting.mail.smtp import check_credentials
from forewarn_alerting.mail.templates import Templates
from forewarn_alerting.rules.state import Alert
from forewarn_alerting.store.mail import MailTables
from forewarn_alerting.store.store import Store
from forewarn_common.config.mail import MailConfig
from forewarn_common.config.settings import Config
from forewarn_common.durations import DAY
from forewarn_common.net.http import CredentialError
from forewarn_common.problems import BadValueError, Problems, suggest
from forewarn_common.text import counted, shorten

HABIT_SPAN, MAX_PER_HABIT = 7 * DAY, 2


class MailSetup(NamedTuple):
    """A config, with all that has been loaded and checked for its mail."""

    config: Config
    topics: Sequence[Topic]
    templates: Mapping[str, Templates]
    """By the config's section."""

    def turned_on(self) -> dict[Topic, MailConfig]:
        return {topic: settings for topic in self.topics if (settings := topic.settings(self.config))}


def mail_sections(config: Config) -> dict[str, MailConfig]:
    sections = {"owners": config.alerter.owners, "summary": config.alerter.summary}
    return {name: settings for name, settings in sections.items() if settings}


def load_mail(config: Config, content: MailContent, *, will_send: bool = True) -> MailSetup:
    """Read the templates, and try the password and certificates without connecting. Raises InputError."""
    problems, templates = Problems(), {}
    for name, settings in mail_sections(config).items():
        try:
            with problems.gathering():
                templates[name] = Templates(content.templates, settings.templates)
        except BadValueError as error:
            problems.add(config.problem(("alerter", name, "templates"), error.cause, error.fix))
        try:
            if will_send:
                check_credentials(settings)
        except CredentialError as error:
            problems.add(config.problem(("alerter", name, *error.keys), error.cause, error.fix))
    kinds = [topic.kind for topic in content.topics if topic.section == "owners"]
    for index, kind in enumerate(config.alerter.owners.skip if config.alerter.owners else ()):
        if kind not in kinds:
            cause = f"there is no kind of mail `{shorten(kind)}`"
            problems.add(config.problem(("alerter", "owners", "skip", index), cause, suggest(kind, kinds)))
    problems.raise_if_any()
    return MailSetup(config, content.topics, templates)


def context_for(topic: Topic, config: Config, store: Store, alerts: Sequence[Alert], now: float) -> MailContext:
    settings = topic.settings(config)
    is_trial = settings is not None and settings.is_trial
    since = store.mail.on_since(topic.kind, is_trial)
    is_told = partial(store.mail.is_told, topic.kind, is_trial)
    # One that has been read from the store counts as held from when it was last seen.
    firing = [a for a in alerts if a.state == "firing" and a.clear_at is None and a.held_at in (None, a.seen_at)]
    pending = [alert for alert in alerts if alert.state == "pending"]
    return MailContext(config, store, now, now if since is None else since, firing, is_told, pending)


def untold_mail(setup: MailSetup, topic: Topic, context: MailContext) -> Iterator[Mail]:
    """Write a topic's mail. One with no `to` is for an owner whose address is not known."""
    config, settings, owners = setup.config, topic.settings(setup.config), setup.config.alerter.owners
    if settings is None:
        return
    for notice in topic.find(context):
        if all(map(context.is_told, notice.keys)) or (owners and notice.user in owners.exempt.users):
            continue
        if to := notice.to or (owners.addresses_of(notice.user) if owners else ()):
            yield compose(topic.kind, notice, to, settings, setup.templates[topic.section], config)
        elif notice.user:
            yield Mail(topic.kind, notice, settings, (), "", "", "")


class Hold(NamedTuple):
    reason: str
    is_daily_cap: bool = False
    """Whether only the limit for a day is in the way."""


def held_because(setup: MailSetup, mail: Mail, ledger: MailTables, now: float) -> Hold | None:
    """Say why a mail must not go now, if it must not."""
    notice, owners, is_trial = mail.notice, setup.config.alerter.owners, mail.settings.is_trial
    if not mail.to:
        return Hold(f"{notice.user} has no address; add one to `alerter.owners.addresses`")
    if all(ledger.is_told(mail.kind, is_trial, key) for key in notice.keys):
        return Hold("it has been sent")
    capped = {topic.kind for topic in setup.topics if topic.is_capped}
    if not (owners and notice.user and mail.kind in capped):
        return None
    earlier = [told for told in ledger.to_user(notice.user, is_trial, now - HABIT_SPAN) if told.kind in capped]
    if notice.habit and sum((told.kind, told.habit) == (mail.kind, notice.habit) for told in earlier) >= MAX_PER_HABIT:
        return Hold(f"{notice.user} has had {counted(MAX_PER_HABIT, 'mail')} about such jobs within a week")
    if sum(told.time > now - DAY for told in earlier) >= owners.max_per_day:
        return Hold(f"{notice.user} has had {counted(owners.max_per_day, 'mail')} within a day", is_daily_cap=True)
    return None
