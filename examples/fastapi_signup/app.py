"""A sign-up whose user and confirmation mail are committed together, or not at all."""

import os
import secrets
from contextlib import asynccontextmanager
from datetime import timedelta

from fastapi import FastAPI, HTTPException, Request
from pydantic import BaseModel, EmailStr
from sqlalchemy import create_engine, select
from sqlalchemy.exc import IntegrityError
from sqlalchemy.orm import DeclarativeBase, Mapped, Session, mapped_column

from cloudmail import Address, EmailClient, InvalidMessageError, MailMessage

engine = create_engine(os.environ.get("DATABASE_URL", "sqlite:///app.db"))
mail = EmailClient(engine)


class Base(DeclarativeBase):
    pass


class User(Base):
    __tablename__ = "users"

    email: Mapped[str] = mapped_column(primary_key=True)
    token: Mapped[str] = mapped_column(unique=True)
    confirmed: Mapped[bool] = mapped_column(default=False)


class SignUp(BaseModel):
    email: EmailStr
    name: str
    language: str = "en"


@asynccontextmanager
async def lifespan(_: FastAPI):
    Base.metadata.create_all(engine)
    mail.setup()  # The outbox table is never created inside your transaction.
    yield


app = FastAPI(lifespan=lifespan)


@app.post("/sign-up", status_code=201)
def sign_up(form: SignUp, request: Request):
    user = User(email=form.email, token=secrets.token_urlsafe())
    try:
        message = MailMessage(
            sender="Example <hello@example.com>",
            to=Address(form.email, form.name),
            template="email_confirmation",
            language=form.language,
            context={"name": form.name, "url": str(request.url_for("confirm", token=user.token)), "valid_days": 1},
        )
        with Session(engine) as session, session.begin():
            session.add(user)
            mail_id = mail.send(message, priority="high", expires_at=timedelta(days=1), transaction=session)
    except InvalidMessageError as error:
        raise HTTPException(422, str(error)) from None
    except IntegrityError:
        raise HTTPException(409, "That address has signed up already.") from None  # The mail is rolled back too.
    return {"mail_id": mail_id}


@app.get("/confirm/{token}")
def confirm(token: str):
    with Session(engine) as session, session.begin():
        user = session.scalar(select(User).where(User.token == token))
        if user is None:
            raise HTTPException(404)
        user.confirmed = True
    return {"confirmed": True}
