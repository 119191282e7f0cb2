@extends('base')
@section('title', 'A page')
@section('body')
<h1>Hello, {{ $name }}</h1>
<ul>
@foreach ($rows as $row)
<li>Row {{ $row }} for {{ $name }}</li>
@endforeach
</ul>
@endsection
