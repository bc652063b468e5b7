"""Dense skin tracking by coarse-to-fine Gauss-Newton non-rigid registration.

The template mesh is fitted once to the subject's neutral face, and then registered to each rigidly
aligned frame. Its displacement is a sum of blendshapes and a smooth residual field::

    d(w, u) = B w + A u                                               deformation

Each frame minimizes a robust energy over the blendshape weights `w` and the residual field `u`::

    E(w, u) = E_depth(d)        point-to-plane distance, Cauchy loss  data_term
            + E_photometric(d)  band-passed log luminance, likewise   data_term
            + E_landmark(d)     the dataset's landmarks, if any       landmark_term
            + E_weights(w)      sparsity of the blendshape weights    prior
            + E_residual(u)     thin-plate, membrane and L2 energies  prior

The modules, in the order in which `sequence_tracker` uses them:

Once per recording
    `neutral_frames` builds the reference view, with `occlusion` and `projector_pattern`.
    `color_alignment` and `color_motion` let the caller test the color against the geometry.
    `landmark_placement` combines `network_landmarks`, `lip_contours` with its `lip_seam`, and
    `landmark_fitting` with its `response_maps`. `rest_shape` warps the template to the result.
Once per frame
    `frontal_view` renders depth and color at two scales. `frame_tracker` minimizes `E` with the
    Gauss-Newton steps of `solver`. `eyelids` infers the lids' margins from `eyelid_likelihood`,
    relative to those that `eyelid_placement` found on the neutral face. For meshes
    that are already in correspondence, `vertex_binding` replaces all of these.
    `lip_edges` moves the inner edges of open lips to where the frame shows them.
Once per chunk of frames
    `stabilization` smooths the displacement in time, and removes the remaining rigid motion.
    `uncertainty` bounds each vertex's error, which limits its confidence.
    `color_conflicts` finds the regions in which the shape contradicts the color's motion.

`parameters` collects the tunable values. `data_term_kernels`, `sample_tiles`, `linalg` and
`convolution` hold the compiled loops and their memory layouts.

All registration is in *view coordinates*: face coordinates in mm, scaled to the mean face's size.
"""
