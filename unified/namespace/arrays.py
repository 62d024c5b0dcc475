"""Making, arranging, indexing, sorting and reducing tensors."""

from unified.ops.array.diagonals import (
    diag as diag,
    diag_indices as diag_indices,
    diagonal as diagonal,
    fill_diagonal as fill_diagonal,
    tril as tril,
    tril_indices as tril_indices,
    triu as triu,
    triu_indices as triu_indices,
)
from unified.ops.array.editing import delete as delete, insert as insert
from unified.ops.array.indexing import (
    scatter_add as scatter_add,
    take as take,
    take_along_axis as take_along_axis,
)
from unified.ops.array.joining import (
    append as append,
    array_split as array_split,
    atleast_1d as atleast_1d,
    atleast_2d as atleast_2d,
    atleast_3d as atleast_3d,
    block as block,
    column_stack as column_stack,
    concatenate as concatenate,
    dstack as dstack,
    hsplit as hsplit,
    hstack as hstack,
    split as split,
    unstack as unstack,
    vsplit as vsplit,
    vstack as vstack,
)
from unified.ops.array.manipulation import (
    broadcast_arrays as broadcast_arrays,
    broadcast_shapes as broadcast_shapes,
    flip as flip,
    fliplr as fliplr,
    flipud as flipud,
    meshgrid as meshgrid,
    pad as pad,
    repeat as repeat,
    roll as roll,
    swapaxes as swapaxes,
    tile as tile,
)
from unified.ops.array.sets import (
    argwhere as argwhere,
    bincount as bincount,
    flatnonzero as flatnonzero,
    nonzero as nonzero,
    unique as unique,
    unique_all as unique_all,
    unique_counts as unique_counts,
    unique_inverse as unique_inverse,
    unique_values as unique_values,
)
from unified.ops.basic.creation import (
    arange as arange,
    array as array,
    asarray as asarray,
    copy as copy,
    empty as empty,
    empty_like as empty_like,
    eye as eye,
    full as full,
    full_like as full_like,
    identity as identity,
    linspace as linspace,
    logspace as logspace,
    ones as ones,
    ones_like as ones_like,
    zeros as zeros,
    zeros_like as zeros_like,
)
from unified.ops.basic.identity import (
    astype as astype,
    check_numerics as check_numerics,
    identity_n as identity_n,
    stop_gradient as stop_gradient,
)
from unified.ops.basic.shaping import (
    broadcast_to as broadcast_to,
    concat as concat,
    expand_dims as expand_dims,
    matrix_transpose as matrix_transpose,
    moveaxis as moveaxis,
    permute_dims as permute_dims,
    ravel as ravel,
    reshape as reshape,
    squeeze as squeeze,
    stack as stack,
    transpose as transpose,
)
from unified.ops.reductions.cumulative import (
    cumprod as cumprod,
    cumsum as cumsum,
    cumulative_prod as cumulative_prod,
    cumulative_sum as cumulative_sum,
)
from unified.ops.reductions.quantiles import (
    median as median,
    percentile as percentile,
    quantile as quantile,
)
from unified.ops.reductions.reduce import (
    all as all,
    amax as amax,
    amin as amin,
    any as any,
    argmax as argmax,
    argmin as argmin,
    count_nonzero as count_nonzero,
    max as max,
    mean as mean,
    min as min,
    prod as prod,
    sum as sum,
)
from unified.ops.reductions.skipping_nan import (
    nanmax as nanmax,
    nanmean as nanmean,
    nanmin as nanmin,
    nanstd as nanstd,
    nansum as nansum,
    nanvar as nanvar,
)
from unified.ops.reductions.sorting import (
    argsort as argsort,
    isin as isin,
    searchsorted as searchsorted,
    sort as sort,
    top_k as top_k,
)
from unified.ops.reductions.statistics import (
    average as average,
    corrcoef as corrcoef,
    cov as cov,
    ptp as ptp,
    std as std,
    var as var,
)
from unified.ops.signal.convolution import convolve as convolve, correlate as correlate
from unified.ops.signal.sampled import (
    diff as diff,
    gradient as gradient,
    interp as interp,
    polyval as polyval,
    trapezoid as trapezoid,
    vander as vander,
)
