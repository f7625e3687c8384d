"""Working out from a store what the alerter would send, without sending it."""

from collections.abc import Iterable
from dataclasses import replace

from forewarn_alerting.mail.due import HABIT_SPAN, context_for, held_because, load_mail, untold_mail
from forewarn_alerting.mail.message import Mail
from forewarn_alerting.mail.notice import MailContent, Topic
from forewarn_alerting.store.store import Store, memory_store
from forewarn_common.config.mail import OwnersConfig
from forewarn_common.config.settings import Config

_EXAMPLE = {"smtp": "localhost", "from": "forewarn@example.org", "address": "{user}@example.org"}


def preview(
    config: Config, content: MailContent, topics: Iterable[Topic], store: Store, now: float, since: float | None = None
) -> list[tuple[Mail, str]]:
    """Return each mail, and why it would be held back. With `since`, mail has been on from then, and none was sent.

    A config with no `owners` gets example addresses, so that a site can read the mail before it sets anything up.
    """
    if config.alerter.owners is None:
        alerter = config.alerter.model_copy(update={"owners": OwnersConfig.model_validate(_EXAMPLE)})
        config = config.model_copy(update={"alerter": alerter})
    setup, due = load_mail(config, content, will_send=False), []
    alerts = [alert for part in store.alerts.load().values() for alert in part.values()]
    with memory_store() as scratch:  # The mails that are due count towards each other's limits.
        scratch.mail.save(store.mail.since(now - HABIT_SPAN) if since is None else ())
        for topic in topics:
            context = context_for(topic, config, store, alerts, now)
            if since is not None:
                context = replace(context, since=since, is_told=lambda _: False)
            for mail in untold_mail(setup, topic, context):
                hold = held_because(setup, mail, scratch.mail, now)
                due.append((mail, hold.reason if hold else ""))
                scratch.mail.save(() if hold else mail.rows("sent", now))
    return due
