"""Special functions, with SciPy's names.

With `SCIPY_ARRAY_API=1`, SciPy's own elementwise functions call these when they are given tensors.
"""

from unified.core.process.namespaces import publish as _publish
from unified.gradients.rules import special_grad as _special_grad  # noqa: F401
from unified.ops.math.arithmetic import expm1 as expm1, log1p as log1p
from unified.ops.math.powers import cbrt as cbrt, exp2 as exp2
from unified.ops.math.trigonometry import sinc as sinc
from unified.ops.special.bessel import (
    bessel_jn as bessel_jn,
    i0 as i0,
    i0e as i0e,
    i1 as i1,
    i1e as i1e,
    iv as iv,
    ive as ive,
    ivp as ivp,
    j0 as j0,
    j1 as j1,
    jv as jv,
    jve as jve,
    jvp as jvp,
    k0 as k0,
    k0e as k0e,
    k1 as k1,
    k1e as k1e,
    kn as kn,
    kv as kv,
    kve as kve,
    kvp as kvp,
    y0 as y0,
    y1 as y1,
    yn as yn,
    yv as yv,
    yve as yve,
    yvp as yvp,
)
from unified.ops.special.combinatorics import (
    binom as binom,
    comb as comb,
    factorial as factorial,
    perm as perm,
    poch as poch,
)
from unified.ops.special.conveniences import (
    boxcox as boxcox,
    boxcox1p as boxcox1p,
    chdtr as chdtr,
    chdtrc as chdtrc,
    chdtri as chdtri,
    cosm1 as cosm1,
    exp10 as exp10,
    huber as huber,
    inv_boxcox as inv_boxcox,
    inv_boxcox1p as inv_boxcox1p,
    kl_div as kl_div,
    pdtr as pdtr,
    pdtrc as pdtrc,
    pseudo_huber as pseudo_huber,
)
from unified.ops.special.elliptic import (
    ellipe as ellipe,
    ellipeinc as ellipeinc,
    ellipk as ellipk,
    ellipkinc as ellipkinc,
    ellipkm1 as ellipkm1,
    elliprc as elliprc,
    elliprd as elliprd,
    elliprf as elliprf,
    elliprg as elliprg,
)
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
from unified.ops.special.faddeeva import (
    dawsn as dawsn,
    erfi as erfi,
    voigt_profile as voigt_profile,
    wofz as wofz,
)
from unified.ops.special.gamma import (
    beta as beta,
    betaln as betaln,
    digamma as digamma,
    gamma as gamma,
    gammaln as gammaln,
    gammasgn as gammasgn,
    loggamma as loggamma,
    multigammaln as multigammaln,
    polygamma as polygamma,
    rgamma as rgamma,
)
from unified.ops.special.hypergeometric import (
    hyp0f1 as hyp0f1,
    hyp1f1 as hyp1f1,
    hyp2f1 as hyp2f1,
    hyperu as hyperu,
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
from unified.ops.special.integrals import (
    airy as airy,
    exp1 as exp1,
    expi as expi,
    expn as expn,
    exprel as exprel,
    fresnel as fresnel,
    owens_t as owens_t,
    shichi as shichi,
    sici as sici,
    spence as spence,
)
from unified.ops.special.lambert import lambertw as lambertw, wrightomega as wrightomega
from unified.ops.special.logistic import (
    expit as expit,
    log_expit as log_expit,
    logit as logit,
    softplus as softplus,
)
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
from unified.ops.special.orthogonal import (
    eval_chebyt as eval_chebyt,
    eval_chebyu as eval_chebyu,
    eval_gegenbauer as eval_gegenbauer,
    eval_genlaguerre as eval_genlaguerre,
    eval_hermite as eval_hermite,
    eval_hermitenorm as eval_hermitenorm,
    eval_jacobi as eval_jacobi,
    eval_laguerre as eval_laguerre,
    eval_legendre as eval_legendre,
    sph_harm_y as sph_harm_y,
)
from unified.ops.special.spherical import (
    spherical_in as spherical_in,
    spherical_jn as spherical_jn,
    spherical_kn as spherical_kn,
    spherical_yn as spherical_yn,
)
from unified.ops.special.zeta import bernoulli as bernoulli, zeta as zeta

jn, psi = jv, digamma

_publish(__name__)
