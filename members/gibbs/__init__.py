"""The flagship: a Bayesian factorization with implicit feedback, time effects and ordered-probit ratings.

A Gibbs sampler draws each unknown in turn, given all the others. One round of that is a *sweep*, and the model is
the average over many sweeps. To follow one, start at `Sampler.run_epoch`, which calls the steps in order.

    member.py     the model's equations, and how it predicts
    stored.py     the arrays that it keeps
    sampler.py    one sweep
    side.py       what a sweep holds and draws for the users, or for the items
    probit.py     step 1: the latent score behind each rating, and the users' cut points
    rows.py       steps 2 and 3: a side's time effects, bias and factors
    priors.py     step 5: what is expected of a row before its ratings are seen
    averages.py   step 6: the running sums that become the model
    draws.py      how one value is drawn
    contexts.py   which time effects a rating has
    fold_in.py    new users
"""
