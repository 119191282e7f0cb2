<?php

declare(strict_types=1);

namespace Yoke\Bench;

use RuntimeException;

/** A reason why a figure cannot be measured or trusted, worded for the person who runs the benchmark. */
final class Failure extends RuntimeException
{
}
