from collections import Counter

from tests.dispatch.rig import mail

NAME = "may-news"


def person(number):
    return f"p{number}@example.com"


def news(numbers, subject="News", **fields):
    return [
        mail(subject, to=person(number), **fields)
        for number in (range(numbers) if isinstance(numbers, int) else numbers)
    ]


def counts(admin, name=NAME):
    return {key: count for key, count in admin.campaign(name).counts.items() if count}


def copies(relay):
    return Counter(address for call in relay.calls for address in call.mail.recipients)
