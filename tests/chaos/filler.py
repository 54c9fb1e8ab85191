"""A sender whose disk fills up. It prints how many mails it stored, and then the error."""

import sys

from cloudmail import EmailClient
from tests.chaos.trial import numbered_mail
from tests.support.dispatchers import limit_files_to

if __name__ == "__main__":
    client, stored = EmailClient(sys.argv[1], queue=sys.argv[2]), 0
    limit_files_to(1_000_000)
    try:
        while stored < 1000:
            client.send(numbered_mail(stored), idempotency_key=f"mail {stored}")
            stored += 1
        print(f"{stored}\nno error")
    except Exception as error:
        print(f"{stored}\n{type(error).__name__}: {error}")
