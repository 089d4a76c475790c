//! Aggregates for variance, covariance and regression.
//!
//! The textbook formula `n * sum(x^2) - sum(x)^2` is used for integers and `numeric`, where it is exact. In floating point it
//! would cancel catastrophically, so floats use the Youngs-Cramer algorithm, as PostgreSQL does. That updates the sum of
//! squared
//! deviations directly: the nth value `x` adds `(n * x - sum)^2 / (n * (n - 1))`, where `sum` includes `x`.

use base::Result;
use types::{Numeric, Value};

use crate::aggregate::{NumericSum, Summand, aggregates};
use crate::number::check_float_range;
use crate::{Accumulator, Call, Function};

macro_rules! variances {
    ($($type:ident -> $result:ident $state:ident),*) => {
        aggregates! {$(
            "var_pop" ($type) -> $result = $state::new(VarianceKind { sample: false, root: false });
            "var_samp" ($type) -> $result = $state::new(VarianceKind { sample: true, root: false });
            "variance" ($type) -> $result = $state::new(VarianceKind { sample: true, root: false });
            "stddev_pop" ($type) -> $result = $state::new(VarianceKind { sample: false, root: true });
            "stddev_samp" ($type) -> $result = $state::new(VarianceKind { sample: true, root: true });
            "stddev" ($type) -> $result = $state::new(VarianceKind { sample: true, root: true });
        )*}
    };
}

macro_rules! regressions {
    ($($name:literal |$sums:ident| $result:expr;)*) => {
        aggregates! {$($name (FLOAT8, FLOAT8) -> FLOAT8 = Regression { pairs: CoMoments::default(), finish: |$sums| $result };)*}
    };
}

pub(crate) static TABLES: &[&[Function]] = &[
    variances! {
        INT2 -> NUMERIC ExactVariance, INT4 -> NUMERIC ExactVariance, INT8 -> NUMERIC ExactVariance,
        NUMERIC -> NUMERIC ExactVariance, FLOAT4 -> FLOAT8 FloatVariance, FLOAT8 -> FLOAT8 FloatVariance
    },
    regressions! {
        "regr_sxx" |p| Some(p.x.squares);
        "regr_syy" |p| Some(p.y.squares);
        "regr_sxy" |p| Some(p.products);
        "regr_avgx" |p| Some(p.x.sum / p.x.count);
        "regr_avgy" |p| Some(p.y.sum / p.y.count);
        "covar_pop" |p| Some(p.products / p.x.count);
        "covar_samp" |p| (p.x.count > 1.0).then(|| p.products / (p.x.count - 1.0));
        "corr" |p| (p.x.squares != 0.0 && p.y.squares != 0.0).then(|| p.products / (p.x.squares * p.y.squares).sqrt());
        "regr_r2" |p| (p.x.squares != 0.0).then(|| {
            if p.y.squares == 0.0 { 1.0 } else { p.products * p.products / (p.x.squares * p.y.squares) }
        });
        "regr_slope" |p| (p.x.squares != 0.0).then(|| p.products / p.x.squares);
        "regr_intercept" |p| (p.x.squares != 0.0).then(|| (p.y.sum - p.x.sum * p.products / p.x.squares) / p.x.count);
    },
];

#[derive(Clone, Copy)]
struct VarianceKind {
    sample: bool,
    /// Whether the result is the standard deviation, and not the variance.
    root: bool,
}

struct ExactVariance {
    kind: VarianceKind,
    count: i64,
    sum: NumericSum,
    squares: NumericSum,
}

impl ExactVariance {
    fn new(kind: VarianceKind) -> ExactVariance {
        ExactVariance { kind, count: 0, sum: NumericSum::ZERO, squares: NumericSum::ZERO }
    }
}

/// An integer or a `numeric` as a `numeric`, and its square.
fn with_square(value: &Value) -> Result<[Value; 2]> {
    let n = if let Value::Int(n) = *value { n.into() } else { value.as_numeric().clone() };
    let square = n.times(&n)?;
    Ok([n.into(), square.into()])
}

impl Accumulator for ExactVariance {
    fn add(&mut self, _: &mut Call, args: &[&Value]) -> Result<()> {
        self.count += 1;
        if let Value::Numeric(n) = args[0]
            && let Some(square) = n.as_decimal().and_then(|n| n.times(n))
        {
            self.sum.add(args[0])?;
            return self.squares.add(&Value::Numeric(square.into()));
        }
        let [n, square] = with_square(args[0])?;
        self.sum.add(&n)?;
        self.squares.add(&square)
    }

    fn remove(&mut self, args: &[&Value]) -> bool {
        self.count -= 1;
        with_square(args[0]).is_ok_and(|[n, square]| self.sum.remove(&n) && self.squares.remove(&square))
    }

    fn result(&self, _: &mut Call) -> Result<Value> {
        let degrees_of_freedom = self.count - i64::from(self.kind.sample);
        if degrees_of_freedom <= 0 {
            return Ok(Value::Null);
        }
        let (sum, squares) = (&self.sum.total, &self.squares.total);
        let excess = squares.times(&self.count.into())?.minus(&sum.times(sum)?)?;
        if excess.signum() <= 0 {
            return Ok(Numeric::ZERO.into());
        }
        let variance = excess.divided_by(&(i128::from(self.count) * i128::from(degrees_of_freedom)).into())?;
        Ok(if self.kind.root && variance.is_finite() { variance.sqrt_at(variance.scale())? } else { variance }.into())
    }
}

/// Youngs and Cramer's running sums, which do not lose the spread of large values.
#[derive(Clone, Copy, Default)]
pub(crate) struct Moments {
    pub count: f64,
    pub sum: f64,
    /// The sum of the squared deviations from the mean.
    pub squares: f64,
}

impl Moments {
    pub fn add(&mut self, x: f64) -> Result<()> {
        let distance = self.count_in(x)?;
        let term = distance * distance / self.weight();
        grow(&mut self.squares, [distance; 2], term)
    }

    /// Adds a value to the count and the sum, and returns its deviation from the mean, times the count.
    fn count_in(&mut self, x: f64) -> Result<f64> {
        let is_unbounded = !self.sum.is_finite() || !x.is_finite();
        (self.count, self.sum) = (self.count + 1.0, check_float_range(self.sum + x, is_unbounded, true)?);
        check_float_range(x * self.count - self.sum, is_unbounded, true)
    }

    /// What a new value's product of distances is divided by. The first has no distance.
    fn weight(&self) -> f64 {
        (self.count * (self.count - 1.0)).max(1.0)
    }
}

struct FloatVariance {
    kind: VarianceKind,
    moments: Moments,
}

impl FloatVariance {
    fn new(kind: VarianceKind) -> FloatVariance {
        FloatVariance { kind, moments: Moments::default() }
    }
}

/// An infinite input makes the sum NaN. Finite ones may overflow it.
fn grow(sum: &mut f64, distances: [f64; 2], term: f64) -> Result<()> {
    *sum =
        if distances.iter().all(|d| d.is_finite()) { check_float_range(*sum + term, false, true)? } else { f64::NAN };
    Ok(())
}

impl Accumulator for FloatVariance {
    fn add(&mut self, _: &mut Call, args: &[&Value]) -> Result<()> {
        self.moments.add(args[0].as_float())
    }

    fn result(&self, _: &mut Call) -> Result<Value> {
        let degrees_of_freedom = self.moments.count - f64::from(u8::from(self.kind.sample));
        let variance = (degrees_of_freedom > 0.0).then(|| self.moments.squares / degrees_of_freedom);
        Ok(if self.kind.root { variance.map(f64::sqrt) } else { variance }.into())
    }
}

#[derive(Default)]
pub(crate) struct CoMoments {
    pub x: Moments,
    pub y: Moments,
    pub products: f64,
}

impl CoMoments {
    pub fn add(&mut self, y: f64, x: f64) -> Result<()> {
        let (dy, dx) = (self.y.count_in(y)?, self.x.count_in(x)?);
        let scale = 1.0 / self.x.weight();
        grow(&mut self.x.squares, [dx, dx], dx * dx * scale)?;
        grow(&mut self.y.squares, [dy, dy], dy * dy * scale)?;
        grow(&mut self.products, [dx, dy], dx * dy * scale)
    }
}

struct Regression {
    pairs: CoMoments,
    finish: fn(&CoMoments) -> Option<f64>,
}

impl Accumulator for Regression {
    fn add(&mut self, _: &mut Call, args: &[&Value]) -> Result<()> {
        self.pairs.add(args[0].as_float(), args[1].as_float())
    }

    fn result(&self, _: &mut Call) -> Result<Value> {
        Ok(if self.pairs.x.count > 0.0 { (self.finish)(&self.pairs).into() } else { Value::Null })
    }
}
