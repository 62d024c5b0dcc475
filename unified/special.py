"""Special functions of real numbers, with SciPy's names.

With `SCIPY_ARRAY_API=1`, SciPy's own elementwise functions call these when they are given tensors.
"""

from unified.core.process.namespaces import publish as _publish
from unified.gradients.rules import special_grad as _special_grad  # noqa: F401
from unified.ops.special.bessel import i0 as i0, i0e as i0e, i1 as i1, i1e as i1e, ive as ive
from unified.ops.special.entropy import (
    entr as entr,
    rel_entr as rel_entr,
    xlog1py as xlog1py,
    xlogy as xlogy,
)
from unified.ops.special.exponentials import (
    log_softmax as log_softmax,
    logsumexp as logsumexp,
    softmax as softmax,
)
from unified.ops.special.gamma import (
    betaln as betaln,
    digamma as digamma,
    gamma as gamma,
    gammaln as gammaln,
    polygamma as polygamma,
)
from unified.ops.special.incomplete import (
    betainc as betainc,
    betaincc as betaincc,
    betainccinv as betainccinv,
    betaincinv as betaincinv,
    gammainc as gammainc,
    gammaincc as gammaincc,
    gammainccinv as gammainccinv,
    gammaincinv as gammaincinv,
    stdtr as stdtr,
    stdtrit as stdtrit,
)
from unified.ops.special.logistic import expit as expit, log_expit as log_expit, logit as logit
from unified.ops.special.normal import (
    erf as erf,
    erfc as erfc,
    erfcinv as erfcinv,
    erfcx as erfcx,
    erfinv as erfinv,
    log_ndtr as log_ndtr,
    ndtr as ndtr,
    ndtri as ndtri,
    ndtri_exp as ndtri_exp,
)

psi = digamma

_publish(__name__)
