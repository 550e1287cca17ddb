"""Signing in. The forms are those of WebArena's images."""

from typing import TYPE_CHECKING, NamedTuple

from envharness.bridges._browser.window import BrowserFault

if TYPE_CHECKING:
    from playwright.sync_api import Page


class _Form(NamedTuple):
    path: str
    user_label: str
    button: str
    link: str = ""
    """To follow first."""


_FORMS = {
    "gitlab": _Form("/users/sign_in", "Username or email", "Sign in"),
    "reddit": _Form("", "Username", "Log in", link="Log in"),
    "shopping": _Form("/customer/account/login/", "Email", "Sign In"),
    "shopping_admin": _Form("", "Username", "Sign in"),
}


def sign_in(page: "Page", site: str, address: str, account: dict[str, str]) -> None:
    form, exact = _FORMS[site], site == "shopping"  # its other fields have these words in their labels
    page.goto(address + form.path)
    if form.link:
        page.get_by_role("link", name=form.link).click()
    page.get_by_label(form.user_label, exact=exact).fill(account["username"])
    password = page.get_by_label("Password", exact=exact)
    password.fill(account["password"])
    with page.expect_navigation():
        page.get_by_role("button", name=form.button).click()
    if password.and_(page.locator("[type=password]")).first.is_visible():
        raise BrowserFault(f"{site} at {address} refused the account '{account['username']}'.")
