"""The usual names of an experiment's columns in analytics, mail and ad tools."""

from steadyarm.tables.roles import Role, Words

IMPRESSIONS = "*impressions, impr, imps"
CLICKS = "*clicks, link clicks, clicks (all), click, is click, has click, *clicked*, *clickers"
CONVERSIONS = "*conversions, conv, *converted*, *conversion, converters, key events"
_RATE_NAMES = (
    "*ctr, *click rate, *click-through rate, *clickthrough rate, *conversion rate, conv rate, cvr, "
    "*key event rate, success rate, rate"
)
RATES = f"{_RATE_NAMES}, {_RATE_NAMES.replace(',', ' %,')} %, conversion %, conv %, click %"
RATINGS = "*rating, stars, score"
MEANS = (
    "mean, average, avg, mean reward, average reward, avg reward, mean rating, average rating, "
    "avg rating, mean score, average score, avg score"
)
OUTCOMES = "*reward, success, click, *clicked*, *converted*, *conversion, outcome, *purchased*"
FREQUENCIES = "count, n, frequency"
COSTS = "cost, costs, loss, *latency*, avg latency*, mean latency*, average latency*"
USERS = (
    "*user id, user, uid, username, user pseudo id, *visitor id, visitor, *customer id, "
    "distinct id, anonymous id, client id, cookie id, cookie, member id, subscriber id, "
    "recipient id, participant id, person id, player id, unit id, account id, device id, email, "
    "email address"
)
#: Names of a column of times that may hold any label or number, such as "Mon" or 3.
CALENDAR_UNITS = (
    "date, day, week, month, hour, period, phase, round, day number, week number, nth day, "
    "days since start, time since start, elapsed*"
)

ARM = Role(
    "arm",
    (
        "*arm, arm name, *variant, *variant name, *variation, *variation name",
        "arm id, *variant id, *variation id, *variation key, *variant key, feature flag response",
        "treatment, *test group, *experiment group, experimental group, treatment group, ab group, "
        "exp group",
        "campaign, campaign name, ad set, ad set name, ad group, ad group name, ad, ad name, "
        "creative, headline, subject, subject line, caption, item, item id, product, product id, "
        "group, bucket, condition, version, option",
        "campaign id, ad set id, ad group id, ad id, creative id, action, name",
        "*group, *group name, *group id, *bucket, *treatment, *condition, *campaign, *headline, "
        "*subject, *creative, *creative name, *assignment, email name, banner, branch, cohort, "
        "title, target, movie id, row labels",
        "file, sheet",
    ),
    varies=True,
)
TRIALS = Role(
    "trials",
    (
        "trials, pulls",
        IMPRESSIONS,
        "*visitors, unique visitors, *users, *sessions, *visits, *views, page views, *exposures, "
        "*participants, *recipients, *sent, sample size",
        f"{FREQUENCIES}, votes, ratings, rating count, reviews, review count, "
        "observations, samples",
        "*sends, *delivered, *deliveries, pageviews, units, reach",
    ),
)
REWARDS = Role(
    "rewards",
    (
        "*rewards, *reward, *successes, success, is success",
        CLICKS,
        "interactions",
        CONVERSIONS,
        "purchases, orders, signups, results, outcome",
        "*purchases, *purchase, *purchased*, *orders, *signups, signup, *signed up, *subscribed, "
        "*transactions, *installs, *leads, *goal completions",
        "*opens, *opened",
    ),
)
MEAN = Role("mean", (MEANS, RATINGS, RATES))
COST = Role("rewards", (COSTS,))

SOURCE = Role(
    "source",
    (
        "fingerprint, source id",
        "*user id",
        USERS,
        "source, rater, reviewer, ip, *ip address, session id",
    ),
)
TIME = Role(
    "time",
    (
        "time, time utc, *timestamp, timestamp utc, ts, datetime, date time, event time, "
        "decision time, exposure time, impression time, created at, occurred at",
        "date, event date, report date, as of, reporting ends, reporting starts",
        "day",
        "week",
        CALENDAR_UNITS,
    ),
)
#: Columns that may look like times, but not those of the trials: attributes, outcomes and ids.
OTHER_TIMES = Words(
    r"birth\w*|born|dob|last|updated|modified|expir\w*|(?:conver|click|purchas|reward)\w*"
    r"|(?<!date )(?<!day )(?<!time )(?:id|key)|uid|code|phone|version"
)
PROPENSITY = Role(
    "propensity",
    (
        "*propensity, *propensity score, pscore",
        "probability, prob, action prob, action probability, arm probability, logging prob, "
        "logging probability, assignment probability, selection probability",
    ),
)
REWARD_TIME = Role(
    "reward-time",
    (
        "reward time, reward timestamp, rewarded at, click time, click timestamp, clicked at, "
        "conversion time, conversion timestamp, converted at",
    ),
)
AVAILABLE_ARMS = Role("available-arms", ("available arms, available actions, eligible arms",))

_ID = "id|uuid|guid|identifier|ref|key|slug"
_LABEL = f"(?:{_ID}|label|name|code|number|num|no|title)"
IDS = Words(f"(?:{_ID})$")
#: For each kind of thing whose rows must not be pooled, the names of its id.
PARTITIONS = {
    "experiments": Words(
        r"^(?!(?:is|has|in|post|years?) )(?:.* )?(?:(?:(?:ab|split)?test|experiment|expt?|contest"
        rf"|study|feature flag)(?: ?{_LABEL}| \d)?|(?:flag|trial) ?(?:{_ID}|name|code))$"
    ),
    "metrics": Words(rf"^(?:metric|kpi|goal)$|(?:metric|kpi|goal) ?{_LABEL}$"),
}
#: The values of a column that names experiments.
EXPERIMENT_LABELS = Words(r"(?:(?:ab|split)?test|experiment|expt?)\d*")
_AUDIENCES = (
    "device|platform|os|browser|country|region|city|geo|market|locale|language|age|gender|sex"
    "|segment|audience|channel"
)
#: Columns that describe a visitor before an arm is chosen.
AUDIENCES = Words(
    f"^context|(?:{_AUDIENCES}|user|visitor|customer|member|tier|plan|cohort|mobile|returning)s?"
)
#: Columns that divide one experiment's traffic.
SEGMENTS = Words(
    f"(?:{_AUDIENCES}|state|location|source|medium|placement|network|publisher|position|keyword"
    "|term|status|user|visitor|customer|account|store|sheet)s?"
)
#: Columns that describe what a visitor was shown or did, and so may depend on the arm.
EFFECTS = Words(
    r"^(?!(?:.* )?(?:context|previous|prev|prior|past|pre|historical|lifetime)\b).*\b(?:"
    r"(?:click|conver|purchas|reward|bounc|scroll|dwell|engage|retention|retain|complet)\w*"
    r"|(?:revenue|amount|price|discount|order|cart|checkout|outcome|result|status|duration|second"
    r"|minute|latency|view|pageview|page|round|step|position|rank)s?|spent|spend|viewed|time on)"
)
AD_LEVELS = Words(
    "campaign|ad|adset|adgroup|creative|headline|subject|description|text|url|item|product"
)
VARIANTS = Words("arm|variant|variation|treatment|bucket|^group$")

#: The column that tells views from clicks in a log with a row for each.
EVENT = Role("event", ("*event, *event name, *event type", "action, action type, activity, type"))
EVENT_COUNT = Role("trials", ("events, event count, total", *TRIALS.usual))
EVENT_ID = Role(
    "source", ("impression id, view id, request id, decision id", USERS, "session id, id")
)
VIEW_EVENT = Role(
    "trials",
    (
        "*exposure, *exposed, *assignment, *assigned, experiment viewed, experiment started, "
        "feature flag called",
        "*impression, *view, *viewed, pageview, *shown, show, display, visit, *sent, send",
        "*delivered",
    ),
)
REWARD_EVENT = Role(
    "rewards",
    (
        "*click, *clicked, *conversion, *converted, convert, *purchase, *purchased, signup, "
        "sign up, signed up, order completed, reward",
    ),
)
