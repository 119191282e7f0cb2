<?php

declare(strict_types=1);

namespace Yoke\Bench;

use RuntimeException;

/** A signal asked the benchmark to stop. The code is the signal's number. */
final class Interrupted extends RuntimeException
{
}
