use levee_onnx::network::{Head, Network, Scaling};
use rand::prelude::*;

use super::loss::Loss;
use super::*;

type ForwardFn = fn(&Stack, Tensor<1>, Tensor<2>) -> Tensor<2>;

fn numbers(count: usize, rng: &mut StdRng) -> Vec<f32> {
    (0..count).map(|_| rng.random_range(-1.0..1.0)).collect()
}

fn random_stacks(rng: &mut StdRng) -> [Stack; 5] {
    let [inputs, wide, narrow] = [9, 60, 12].map(|most| rng.random_range(1..most));
    [
        Stack::dense(&[inputs, wide, narrow, inputs], Activation::Tanh),
        Stack::dense(&[inputs, wide, narrow, 1], Activation::Relu),
        Stack::lstm(&[inputs, wide, narrow, 1], 1),
        Stack::lstm(&[inputs, narrow + 1, narrow, 1], inputs),
        Stack::lstm(&[3 * inputs, narrow, 1], 3),
    ]
}

/// The output, and the gradients of a squared error with respect to the parameters and to the input.
fn differentiate(body: ForwardFn, stack: &Stack, parameters: &[f32], input: &[f32]) -> [Vec<f32>; 3] {
    let parameters = vector(parameters.to_vec()).require_grad();
    let input = matrix(input.to_vec(), stack.inputs).require_grad();
    let output = body(stack, parameters.clone(), input.clone());
    let gradients = (output.clone() - 0.5).square().sum().backward();
    [values(output), values(parameters.grad(&gradients).unwrap()), values(input.grad(&gradients).unwrap())]
}

fn assert_close(found: &[f32], wanted: &[f32]) {
    let size = wanted.iter().fold(1e-3, |size, value| value.abs().max(size));
    assert_eq!(found.len(), wanted.len());
    for (found, wanted) in found.iter().zip(wanted) {
        assert!((found - wanted).abs() <= 5e-4 * size, "{found} is not {wanted}");
    }
}

#[test]
fn the_fused_op_and_its_gradients_agree_with_plain_ops() {
    let mut rng = StdRng::seed_from_u64(1);
    for rows in [1, 2, 7, 32, 131, 300] {
        for stack in random_stacks(&mut rng) {
            let parameters: Vec<_> = numbers(stack.parameters(), &mut rng).iter().map(|value| 0.4 * value).collect();
            let input = numbers(rows * stack.inputs, &mut rng);
            let [fused, plain] =
                [forward as ForwardFn, plain::forward].map(|body| differentiate(body, &stack, &parameters, &input));
            fused.iter().zip(&plain).for_each(|(fused, plain)| assert_close(fused, plain));
        }
    }
}

#[test]
fn the_fused_losses_and_their_gradients_agree_with_plain_ops() {
    let mut rng = StdRng::seed_from_u64(5);
    let losses = [Loss::Squared, Loss::Distance, Loss::Huber { bound: 0.5 }, Loss::CrossEntropy];
    for (loss, weight) in losses.into_iter().flat_map(|loss| [(loss, 1.0), (loss, 0.3)]) {
        let outputs: Vec<_> = numbers(7 * 5, &mut rng).iter().map(|value| 30.0 * value.powi(3)).collect();
        let targets: Vec<_> = numbers(7 * 5, &mut rng).iter().map(|value| value.abs()).collect();
        let [fused, plain] = [Loss::mean, Loss::plain].map(|body| {
            let [output, target] = [&outputs, &targets].map(|rows| matrix(rows.clone(), 5).require_grad());
            let value = body(loss, output.clone(), target.clone()).mul_scalar(weight);
            let gradients = value.backward();
            [values(value), values(output.grad(&gradients).unwrap()), values(target.grad(&gradients).unwrap())]
        });
        fused.iter().zip(&plain).for_each(|(fused, plain)| assert_close(fused, plain));
    }
}

#[test]
fn gradients_are_the_same_on_any_number_of_threads() {
    let mut rng = StdRng::seed_from_u64(2);
    let stack = Stack::dense(&[51, 43, 18, 51], Activation::Tanh);
    let (parameters, input) = (initial_parameters(&stack, &mut rng), numbers(1000 * 51, &mut rng));
    let [alone, shared] = [1, 3].map(|threads| {
        let pool = rayon::ThreadPoolBuilder::new().num_threads(threads).build().unwrap();
        pool.install(|| differentiate(forward, &stack, &parameters, &input))
    });
    assert!(alone == shared);
}

#[test]
fn a_scorer_gives_the_gradient_of_its_score_in_engineering_units() {
    let mut rng = StdRng::seed_from_u64(3);
    for (index, stack) in random_stacks(&mut rng).into_iter().enumerate() {
        let (head, width) = (if index == 0 { Head::Reconstruction } else { Head::Probability }, stack.inputs);
        let rows: Vec<_> = numbers(150 * width, &mut rng).iter().map(|value| 40.0 * value).collect();
        let scaling = Scaling::standard(&rows, (0..width).map(|column| index > 0 && column % 2 == 0).collect());
        let parameters = initial_parameters(&stack, &mut rng);

        let scaled = matrix(scaling.apply(&rows), width).require_grad();
        let output = plain::forward(&stack, vector(parameters.clone()), scaled.clone());
        let wanted = if head == Head::Probability { output } else { (output - scaled.clone()).square().mean_dim(1) };
        let d_scaled = values(scaled.grad(&wanted.clone().sum().backward()).unwrap());
        let slope =
            |column: usize, value: f32| scaling.gain[column] / (1.0 + f32::from(scaling.log[column]) * value.abs());
        let d_rows: Vec<_> = (0..rows.len()).map(|at| d_scaled[at] * slope(at % width, rows[at])).collect();

        let scorer = GradientScorer::new(&Network { scaling, stack, parameters, head }).unwrap();
        let (mut scores, mut gradients) = (vec![0.0; 150], vec![0.0; rows.len()]);
        scorer.gradients(&rows, &mut scores, &mut gradients);
        assert_close(&scores, &values(wanted));
        assert_close(&gradients, &d_rows);
        assert_eq!(scorer.scores(&rows), scores);
    }
}

#[test]
fn the_optimisers_take_the_steps_that_define_them() {
    // With gradients 1 and then 3 the unbiased mean is 0.39 / 0.19; the divisors are sqrt(0.009999 / 0.001999) and 3.
    for (rule, second_step) in [(Rule::Adam, 2.052_632 / 2.236_515), (Rule::Adamax, 2.052_632 / 3.0)] {
        let mut optimiser = Optimiser::new(rule, 0.1, vec![0.0]);
        optimiser.descend(&[1.0]);
        optimiser.descend(&[3.0]);
        assert_close(&optimiser.values, &[-0.1 * (1.0 + second_step)]);
    }
}

fn fit_exclusive_or(learning_rate: f32) -> anyhow::Result<BestEpoch> {
    let mut rng = StdRng::seed_from_u64(4);
    let stack = Stack::dense(&[2, 16, 1], Activation::Tanh);
    let rows = numbers(2 * 256, &mut rng);
    let labels: Vec<_> = rows.chunks(2).map(|row| f32::from(row[0] * row[1] > 0.0)).collect();
    let loss = |parameters, batch: &[usize]| {
        let logits = forward(&stack, parameters, matrix(gather(&rows, 2, batch), 2));
        cross_entropy(logits, matrix(gather(&labels, 1, batch), 1))
    };
    let optimiser = Optimiser::new(Rule::Adam, learning_rate, initial_parameters(&stack, &mut rng));
    let (schedule, all) = (Schedule { epochs: 2000, batch: 32, patience: 3 }, (0..256).collect::<Vec<_>>());
    let step = |optimiser: &mut Optimiser, batch: &[usize], _: &mut StdRng| {
        optimiser.step(|parameters| loss(parameters, batch))
    };
    fit(optimiser, schedule, 256, &mut rng, step, |parameters| Ok(values(loss(vector(parameters.to_vec()), &all))[0]))
}

#[test]
fn fitting_learns_and_stops_when_it_no_longer_gains() {
    let fitted = fit_exclusive_or(0.03).unwrap();
    assert!(fitted.validation_loss < 0.2 && fitted.epochs < 2000, "{} {}", fitted.validation_loss, fitted.epochs);
}

#[test]
fn a_run_that_diverges_says_so() {
    for learning_rate in [1e4, 1e38] {
        assert!(fit_exclusive_or(learning_rate).unwrap_err().to_string().contains("diverged"));
    }
}
