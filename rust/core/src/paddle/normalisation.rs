//! How a model wants its pixels, as its `inference.yml` says. The caller parses the YAML.

use crate::config::Config;

/// One step of the preprocessing. A setting that the file leaves out is `None`.
#[derive(Debug, Default)]
pub struct Step {
    pub name: String,
    pub mean: Option<Vec<f64>>,
    pub std: Option<Vec<f64>>,
    /// Paddle's tools evaluate this as Python. In published files it is a number, or a quotient such as `1./255.`.
    pub scale: Option<String>,
    pub is_scale: Option<bool>,
    pub norm_type: Option<String>,
}

/// A model takes `(pixel - mean) / std`. Each has one number, or one for each channel in the model's order.
#[derive(Clone, Debug, PartialEq)]
pub struct Normalisation {
    pub mean: Vec<f64>,
    pub std: Vec<f64>,
    /// RGB or BGR.
    pub order: String,
}

impl Normalisation {
    /// `None` if the step does not normalise, or makes no sense.
    pub fn of_step(step: Step, order: &str) -> Option<Self> {
        // What PaddleX takes where the file states none.
        let (usual_mean, usual_std) = match &*step.name {
            "NormalizeImage" => (vec![0.485, 0.456, 0.406], vec![0.229, 0.224, 0.225]),
            "Normalize" | "RecResizeImg" | "ClsResizeImg" => (vec![0.5], vec![0.5]),
            _ => return None,
        };
        let scale = if step.is_scale == Some(false) { "1" } else { step.scale.as_deref().unwrap_or("1/255") };
        let (above, below) = scale.split_once('/').unwrap_or((scale, "1"));
        let unit = below.trim().parse::<f64>().ok()? / above.trim().parse::<f64>().ok()?;
        let only_scales = !matches!(step.norm_type.as_deref(), None | Some("" | "none" | "mean_std"));
        let mean = if only_scales { vec![0.0] } else { step.mean.unwrap_or(usual_mean) };
        let std = if only_scales { vec![1.0] } else { step.std.unwrap_or(usual_std) };
        let in_pixels = |numbers: Vec<f64>| {
            let scaled: Vec<_> = numbers.iter().map(|number| number * unit).collect();
            (!scaled.is_empty() && scaled.iter().all(|number| number.is_finite())).then_some(scaled)
        };
        let std = in_pixels(std).filter(|std| !std.contains(&0.0))?;
        Some(Normalisation { mean: in_pixels(mean)?, std, order: order.to_owned() })
    }

    fn flags(&self) -> String {
        let typed =
            |numbers: &[f64]| Vec::from_iter(numbers.iter().map(|&number| (number as f32).to_string())).join(",");
        format!("--mean {} --std {}", typed(&self.mean), typed(&self.std))
    }

    /// As near as people round these numbers.
    fn is_near(&self, other: &Normalisation) -> bool {
        let agree = |ours: &[f64], theirs: &[f64]| {
            let mut pairs = ours.iter().cycle().zip(theirs.iter().cycle()).take(ours.len().max(theirs.len()));
            pairs.all(|(a, b)| (a - b).abs() <= 1e-2 * a.abs().max(b.abs()))
        };
        agree(&self.mean, &other.mean) && agree(&self.std, &other.std)
    }
}

/// How the options compare with what the model's files state.
#[derive(Debug, Default)]
pub struct PixelAdvice {
    pub note: Option<String>,
    pub warning: Option<String>,
}

impl PixelAdvice {
    pub fn new(stated: Option<&Normalisation>, config: &Config) -> Self {
        let is_asked = config.pixels.is_some() || config.mean.is_some() || config.std.is_some();
        let given = config.preprocessing().filter(|_| is_asked);
        let given = given.map(|pixels| Normalisation { mean: pixels.mean, std: pixels.std, order: String::new() });
        let mut advice = PixelAdvice::default();
        match (stated, given) {
            (Some(stated), None) => {
                advice.note = Some(format!(
                    "to take raw pixels as inference.yml says, add --pixels nhwc {}, and --swap-channels unless they are in {}",
                    stated.flags(),
                    stated.order,
                ));
            }
            (Some(stated), Some(given)) if !stated.is_near(&given) => {
                let warning =
                    format!("the file normalises by {}, but inference.yml says {}", given.flags(), stated.flags());
                advice.warning = Some(warning);
            }
            (_, Some(given)) if config.pixels.is_some() && given.std.iter().all(|std| std.abs() < 1.0) => {
                let warning = "--mean and --std are in pixel units: values meant for 0 to 1 need multiplying by 255";
                advice.warning = Some(warning.to_owned());
            }
            _ => {}
        }
        advice
    }
}
